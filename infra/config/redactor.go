package config

import (
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	json "github.com/goccy/go-json"
)

const (
	mask = "[redacted]"
	// leastSecretBytes keeps a password such as "1" from blanking out every report.
	leastSecretBytes = 6
)

// Redactor masks known secrets in output. It is a last safety net: no code
// should print one to begin with. It is safe for concurrent use.
//
// A secret that is also printed for good reason, such as a password that equals
// the user's name, is left alone: the gaps would give it away.
type Redactor struct {
	mu       sync.Mutex
	secrets  map[string]bool
	public   map[string]bool
	replacer *strings.Replacer
}

// NewRedactor returns a redactor that knows no secret yet.
func NewRedactor() *Redactor {
	r := &Redactor{secrets: map[string]bool{}, public: map[string]bool{}}
	for _, s := range NewCatalog() {
		r.Show(strings.ToLower(s.Name) + " " + s.Desc)
	}
	return r
}

// Hide adds a secret.
func (r *Redactor) Hide(secret string) { r.add(r.secrets, secret) }

// hidePasswordOf finds it even in a URL that does not parse, which is when errors quote it.
func (r *Redactor) hidePasswordOf(address string) {
	address = regexp.MustCompile(`^\s*\w+://`).ReplaceAllString(address, "")
	for _, expression := range []string{`(?i)([?&]password)=([^&]*)`, `^([^:/@]*):(.*)@`} {
		pattern := regexp.MustCompile(expression)
		for _, match := range pattern.FindAllStringSubmatch(address, -1) {
			decoded, _ := url.PathUnescape(match[2])
			r.add(r.secrets, match[2], decoded)
		}
		address = pattern.ReplaceAllString(address, "$1 ")
	}
	r.Show(address)
}

// Show adds text that may be printed.
func (r *Redactor) Show(text string) { r.add(r.public, text) }

func (r *Redactor) add(set map[string]bool, texts ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range texts {
		if len(text) >= leastSecretBytes && !set[text] {
			set[text], r.replacer = true, nil
		}
	}
}

// Redact masks each secret in text: as it is, or as a log or a URL would escape it.
func (r *Redactor) Redact(text string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.replacer == nil {
		r.replacer = r.build()
	}
	return r.replacer.Replace(text)
}

func (r *Redactor) build() *strings.Replacer {
	public := strings.Join(slices.Collect(maps.Keys(r.public)), "\x00")
	var forms []string
	for secret := range r.secrets {
		if strings.Contains(public, secret) {
			continue
		}
		html, _ := json.Marshal(secret)
		plain, _ := json.MarshalWithOption(secret, json.DisableHTMLEscape())
		for _, quoted := range []string{string(html), string(plain), strconv.Quote(secret)} {
			forms = append(forms, quoted[1:len(quoted)-1])
		}
		forms = append(forms, secret, url.QueryEscape(secret))
	}
	// The longest goes first, or a secret that starts with another would keep its tail.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, mask)
	}
	return strings.NewReplacer(pairs...)
}

// Writer masks what is written to w. It misses a secret that spans two writes.
func (r *Redactor) Writer(w io.Writer) io.Writer { return redacted{r, w} }

type redacted struct {
	redactor *Redactor
	to       io.Writer
}

func (w redacted) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.redactor.Redact(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
