package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSecretBytes is far above a certificate chain, and stops a read of /dev/zero.
const maxSecretBytes = 1 << 20

// ReadSecret reads a secret from a text file, less what editors and shells add:
// a byte-order mark, UTF-16, carriage returns, and line ends around it.
func ReadSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	if len(data) > maxSecretBytes {
		return "", fmt.Errorf("%q is larger than 1 MiB, the most that a secret may be", path)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil || strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%q is not text: save it as UTF-8", path)
	}
	if text = trimSecret(text); text == "" {
		return "", fmt.Errorf("%q is empty", path)
	}
	return text, nil
}

// trimSecret keeps spaces, which a password may end with.
func trimSecret(text string) string {
	return strings.Trim(strings.ReplaceAll(text, "\r\n", "\n"), "\r\n")
}
