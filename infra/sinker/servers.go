package sinker

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
)

func (s settings) clickHouse(o object) error {
	secure, port := o.flag("secure"), o.text("port")
	if strings.EqualFold(o.text("protocol"), "http") {
		port = ""
		o.note("protocol", "sluice needs the native port, and the usual one was filled in. Check it in clickhouse_dsn and shards.")
	}
	if port == "" || port == "0" {
		port = map[bool]string{false: "9000", true: "9440"}[secure]
	}
	var shards []string
	for _, shard := range o.list("hosts") {
		replicas := o.spellAll("hosts", as[[]any](o, "hosts", shard))
		for i, host := range replicas {
			if _, _, err := net.SplitHostPort(host); err != nil {
				replicas[i] = net.JoinHostPort(strings.Trim(host, "[]"), port)
			}
		}
		shards = append(shards, strings.Join(replicas, ","))
	}
	if len(shards) == 0 || shards[0] == "" {
		return errors.New("clickhouse.hosts is missing, or is no list of lists. Is this clickhouse_sinker's configuration, with its tasks in the same file?")
	}
	dsn := "clickhouse://" + shards[0] + "/" + url.PathEscape(cmp.Or(o.text("db"), "default"))
	if skip := o.flag("insecureSkipVerify"); secure && skip {
		dsn += "?secure=true&skip_verify=true"
	} else if secure {
		dsn += "?secure=true"
	}
	s.set("CLICKHOUSE_DSN", dsn)
	if len(shards) > 1 {
		s.set("SHARDS", strings.Join(shards, ";"))
	}
	s.set("CLICKHOUSE_USER", o.text("username"))
	s.secret("CLICKHOUSE_PASSWORD", o, "password", o.text("password"))
	o.drop("cluster", "The shards were taken from hosts, in their order, so that rows stay where they are. "+
		"If the cluster has the same order, you may set cluster in place of shards.")
	o.drop("retryTimes", "sluice waits for a server for as long as it takes.")
	o.drop("asyncInsert", "Asynchronous inserts would break exactly-once loading.")
	o.drop("dsnParams", "Add what is still needed to clickhouse_dsn.")
	o.ignore("maxOpenConns", "asyncSettings")
	o.finish()
	return nil
}

func (s settings) kafka(o object) error {
	brokers := o.text("brokers")
	if brokers == "" {
		return errors.New("kafka.brokers is missing. Is this clickhouse_sinker's configuration?")
	}
	s.set("KAFKA_BROKERS", brokers)
	java := o.child("security")
	protocol := strings.ToUpper(java.text("security.protocol"))
	if tls := o.child("tls"); tls.flag("enable") || strings.Contains(protocol, "SSL") {
		s.kafkaTLS(tls, java)
	}
	if sasl := o.child("sasl"); sasl.flag("enable") || strings.Contains(protocol, "SASL") {
		s.kafkaSASL(sasl, java)
	}
	java.finish()
	o.drop("properties", "sluice's own timeouts apply. To change one, set it as rdkafka_session_timeout_ms and the like.")
	o.ignore("version")
	o.finish()
	return nil
}

// kafkaTLS lets the Java client's properties win, as clickhouse_sinker does.
func (s settings) kafkaTLS(o, java object) {
	either := func(property, key string) string { return cmp.Or(java.text(property), o.text(key)) }
	s.set("KAFKA_TLS", "true")
	ca, truststore := o.text("caCertFiles"), either("ssl.truststore.location", "trustStoreLocation")
	if first, _, several := strings.Cut(ca, ","); several {
		ca = first
		o.note("caCertFiles", "Only the first file was taken. Join them into one.")
	}
	if password := either("ssl.truststore.password", "trustStorePassword"); ca == "" && truststore != "" {
		s.set("KAFKA_TLS_TRUSTSTORE", truststore)
		s.secret("KAFKA_TLS_TRUSTSTORE_PASSWORD", o, "trustStorePassword", password)
	}
	key, keystore := o.text("clientKeyFile"), either("ssl.keystore.location", "keystoreLocation")
	if password, cert := either("ssl.keystore.password", "keystorePassword"), o.text("clientCertFile"); key == "" && keystore != "" {
		s.set("KAFKA_TLS_KEYSTORE", keystore)
		s.secret("KAFKA_TLS_KEYSTORE_PASSWORD", o, "keystorePassword", password)
	} else {
		s.set("KAFKA_TLS_CERT", cert)
	}
	s.set("KAFKA_TLS_CA", ca)
	s.set("KAFKA_TLS_KEY", key)
	if either("ssl.endpoint.identification.algorithm", "endpIdentAlgo") == "" {
		o.note("endpIdentAlgo", "sluice checks the brokers' host names. If their certificates lack those, set kafka_tls_skip_hostname_check.")
	}
	o.finish()
}

var jaasOption = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]+))`)

func (s settings) kafkaSASL(o, java object) {
	jaas := map[string]string{}
	for _, option := range jaasOption.FindAllStringSubmatch(java.text("sasl.jaas.config"), -1) {
		jaas[option[1]] = option[2] + option[3]
	}
	mechanism := strings.ToLower(cmp.Or(java.text("sasl.mechanism"), o.text("mechanism"), "plain"))
	s.set("KAFKA_SASL_MECHANISM", mechanism)
	user, password, kerberos := o.text("username"), o.text("password"), o.child("gssapi")
	if mechanism == "gssapi" {
		user, password = kerberos.text("username"), kerberos.text("password")
		if realm := kerberos.text("realm"); realm != "" && !strings.Contains(user, "@") {
			user += "@" + realm
		}
		s.set("KAFKA_KERBEROS_SERVICE", cmp.Or(java.text("sasl.kerberos.service.name"), kerberos.text("serviceName")))
		const byPassword = 1
		if keytab := cmp.Or(jaas["keyTab"], kerberos.text("keytabPath")); kerberos.number("authType") != byPassword && keytab != "" {
			s.set("KAFKA_KERBEROS_KEYTAB", keytab)
			password = ""
		}
		o.note("mechanism", "Kerberos needs sluice's Kerberos build.")
		kerberos.drop("kerberosConfigPath", "Name the file in the workers' variable KRB5_CONFIG.")
		kerberos.finish()
	}
	s.set("KAFKA_USERNAME", cmp.Or(jaas["principal"], jaas["username"], user))
	s.secret("KAFKA_PASSWORD", o, "password", cmp.Or(jaas["password"], password))
	o.finish()
}
