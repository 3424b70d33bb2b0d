// Package endpoint tells the addresses that can be dialled from those that never can.
//
// A server that does not answer is waited for without end, so a mistyped address
// must be refused before it is tried.
package endpoint

import (
	"net"
	"net/url"
	"strconv"
	"strings"
)

// IsHostPort says that an address has a host and a port.
func IsHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err == nil && isHost(host) && IsPort(port)
}

// IsPort says that text is a number from 1 to 65535.
func IsPort(text string) bool {
	n, err := strconv.ParseUint(text, 10, 16)
	return err == nil && n > 0
}

func isHost(text string) bool { return text != "" && !strings.ContainsAny(text, " \t\r\n,;/@\"'") }

// HTTP parses an HTTP or HTTPS address. It returns nil for any other text, and no
// reason, which would quote a password.
func HTTP(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !isHost(u.Hostname()) || u.Port() != "" && !IsPort(u.Port()) {
		return nil
	}
	return u
}
