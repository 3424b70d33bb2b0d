//go:build kerberos

// This needs the build on the system's librdkafka, and MIT Kerberos on PATH: make check-kerberos.

package security_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/kafka"
	"sluice/tests/testbed"
)

// krb5Conf keeps every look-up on this machine.
const krb5Conf = `[libdefaults]
default_realm = SLUICE.TEST
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
SLUICE.TEST = {
  kdc = %[1]s
  kdc_listen = %[1]s
  kdc_tcp_listen = %[1]s
  database_name = %[2]s/principals
  key_stash_file = %[2]s/stash
}
[domain_realm]
127.0.0.1 = SLUICE.TEST
[logging]
kdc = STDERR
`

func TestKafkaKerberos(t *testing.T) {
	dir, kdcAddr := t.TempDir(), testbed.FreeAddr()
	conf := kafkaFile(t, fmt.Appendf(nil, krb5Conf, kdcAddr, dir))
	t.Setenv("KRB5_CONFIG", conf)
	t.Setenv("KRB5_KDC_PROFILE", conf)
	cache, brokerKeytab, keytab := filepath.Join(dir, "cache"), filepath.Join(dir, "broker.keytab"), filepath.Join(dir, "it's a.keytab")
	t.Setenv("KRB5CCNAME", "FILE:"+cache)
	run := func(name string, args ...string) {
		out, err := exec.Command(name, args...).CombinedOutput()
		require.NoError(t, err, "%s: %s", name, out)
	}
	run("kdb5_util", "create", "-s", "-P", "master")
	run("kadmin.local", "addprinc", "-randkey", "kafka/127.0.0.1")
	run("kadmin.local", "ktadd", "-k", brokerKeytab, "kafka/127.0.0.1")
	run("kadmin.local", "addprinc", "-pw", kafkaPassword, "loader")
	run("kadmin.local", "ktadd", "-k", keytab, "-norandkey", "loader")
	kdc := testbed.StartProcess(t, exec.Command("krb5kdc", "-n"))
	kdc.Await(t, "the KDC", func() bool {
		conn, err := net.Dial("tcp", kdcAddr)
		return err == nil && conn.Close() == nil
	})

	broker := testbed.StartKafka(t, testbed.KafkaOptions{
		Listeners: []testbed.Listener{{Name: "KERBEROS", Protocol: "SASL_PLAINTEXT"}},
		JVMFlags:  []string{"-Djava.security.krb5.conf=" + conf},
		Files:     []string{conf, brokerKeytab},
		Properties: map[string]string{
			"sasl.enabled.mechanisms":    "GSSAPI",
			"sasl.kerberos.service.name": "kafka",
			"listener.name.kerberos.gssapi.sasl.jaas.config": fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required "+
				`isInitiator=false useKeyTab=true storeKey=true keyTab=%q principal="kafka/127.0.0.1@SLUICE.TEST";`, brokerKeytab),
		},
	})
	topic := broker.Topic(t, 1)
	topic.Send(t, `{"id":1}`)
	with := func(login kafka.SASL) kafka.Config {
		login.Mechanism = kafka.GSSAPI
		return kafka.Config{Brokers: []string{broker.Listeners["KERBEROS"]}, SASL: login}
	}
	afresh := func(name string, test func(*testing.T)) {
		require.NoError(t, os.RemoveAll(cache))
		t.Run(name, test)
	}
	byKeytab := with(kafka.SASL{Username: "loader@SLUICE.TEST", KerberosKeytab: keytab})

	afresh("by keytab", func(t *testing.T) { requireKafkaReads(t, byKeytab, topic) })
	afresh("by password", func(t *testing.T) {
		requireKafkaReads(t, with(kafka.SASL{Username: "loader", Password: kafkaPassword}), topic)
	})
	t.Run("by the ticket cache", func(t *testing.T) { requireKafkaReads(t, with(kafka.SASL{}), topic) })
	afresh("by Java's file", func(t *testing.T) {
		requireKafkaReads(t, kafka.Config{Brokers: byKeytab.Brokers, ClientProperties: kafkaFile(t, fmt.Appendf(nil, "security.protocol=SASL_PLAINTEXT\n"+
			`sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab=%q principal="loader@SLUICE.TEST";`, keytab))}, topic)
	})
	afresh("no ticket", func(t *testing.T) { requireKafkaRefuses(t, with(kafka.SASL{}), topic, "Kerberos could not log in") })
	afresh("a wrong password", func(t *testing.T) {
		requireKafkaRefuses(t, with(kafka.SASL{Username: "loader", Password: "wrong"}), topic, "Kerberos refused loader")
	})
	afresh("another's keytab", func(t *testing.T) {
		requireKafkaRefuses(t, with(kafka.SASL{Username: "loader", KerberosKeytab: brokerKeytab}), topic, "Kerberos refused loader")
	})
	afresh("a wrong service", func(t *testing.T) {
		cfg := byKeytab
		cfg.KerberosService = "other"
		requireKafkaRefuses(t, cfg, topic, "SLUICE_KAFKA_KERBEROS_SERVICE")
	})
	afresh("a KDC that is down is an outage", func(t *testing.T) {
		kdc.Kill()
		client, err := openKafka(t, byKeytab)
		require.NoError(t, err)
		_, err = client.Describe(t.Context(), []string{topic.Name})
		require.ErrorAs(t, err, new(*handler.AwayError))
	})
}
