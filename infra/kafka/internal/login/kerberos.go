package login

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// reloginInterval is how often a ticket is replaced. It is librdkafka's own
// choice, and far below any ticket's life.
const reloginInterval = time.Minute

// hasKerberos reports whether this build can have GSSAPI. The bundled librdkafka has none.
func hasKerberos() bool { return !strings.HasPrefix(rd.LibrdkafkaLinkInfo, "static") }

// Kerberos keeps a ticket in the process's credential cache, where librdkafka finds it.
// That is KRB5CCNAME, or else the user's own, so a process has one principal.
type Kerberos struct {
	principal, keytab, password string

	mu sync.Mutex
	// due is when the next login is.
	due time.Time
}

// kerberos returns nil unless there is something to log in with.
func (s settings) kerberos() *Kerberos {
	if s.Mechanism != GSSAPI || !anySet(s.KerberosKeytab, s.Password) {
		return nil
	}
	return &Kerberos{principal: s.Username, keytab: s.KerberosKeytab, password: s.Password}
}

// Renew gets a ticket if one is due. Until the first has come, every call tries.
func (k *Kerberos) Renew() error {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().Before(k.due) {
		return nil
	}
	err := k.kinit()
	if err == nil || !k.due.IsZero() {
		k.due = time.Now().Add(reloginInterval)
	}
	return err
}

func (k *Kerberos) kinit() error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	args := []string{"--", k.principal}
	if k.keytab != "" {
		args = append([]string{"-k", "-t", k.keytab}, args...)
	}
	cmd := exec.CommandContext(ctx, "kinit", args...) //nolint:gosec // No shell is involved, and the operator chose the arguments.
	// On the command line, any user could read the password.
	cmd.Stdin = strings.NewReader(k.password + "\n")
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	var said strings.Builder
	cmd.Stderr = &said
	err := cmd.Run()
	text := strings.TrimSpace(said.String())
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return misconfigured("Kerberos needs the program kinit, which is not on PATH: install MIT Kerberos's client (krb5-user on Debian)")
	case ctx.Err() != nil || strings.Contains(text, "Cannot contact any KDC") || strings.Contains(text, "Resource temporarily unavailable"):
		return away(fmt.Errorf("no Kerberos KDC answers for %s: %s", k.principal, text))
	}
	return misconfigured("Kerberos refused %s: check SLUICE_KAFKA_USERNAME, the keytab or password, and krb5.conf. %s", k.principal, text)
}
