package login

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"strings"

	"sluice/infra/endpoint"
)

// settings are a Config together with what only a client.properties can say.
type settings struct {
	Config
	// inline holds PEM text that stands in the file itself.
	inline struct{ ca, cert, key string }
	// awsProfile names a profile in AWS's shared files, and awsExternalID goes with the role.
	awsProfile, awsExternalID string
	rack                      string
}

// readSettings lays cfg over the client.properties that it names, and checks the whole.
func readSettings(cfg Config, log *slog.Logger) (settings, error) {
	if cfg.ClientProperties == "" {
		return settings{Config: cfg}, errors.Join(cfg.Check()...)
	}
	data, err := readSmallFile(cfg.ClientProperties)
	if err != nil {
		return settings{}, fmt.Errorf("SLUICE_KAFKA_CLIENT_PROPERTIES: %w", err)
	}
	s, ignored, err := parseJava(data)
	if err == nil {
		s.override(cfg)
		err = errors.Join(s.check()...)
	}
	if err != nil {
		return s, fmt.Errorf("with SLUICE_KAFKA_CLIENT_PROPERTIES=%s: %w", cfg.ClientProperties, err)
	}
	if len(ignored) > 0 {
		log.Info("only the brokers and the security settings are taken from a client.properties", "file", cfg.ClientProperties, "ignored", strings.Join(ignored, ","))
	}
	return s, nil
}

// override replaces each value that cfg sets. A certificate or a set of
// authorities is replaced whole, whichever form it had.
func (s *settings) override(cfg Config) {
	if cfg.CA != "" || cfg.Truststore != "" {
		s.CA, s.Truststore, s.inline.ca = "", "", ""
	}
	if cfg.Cert != "" || cfg.Keystore != "" {
		s.Cert, s.Key, s.Keystore, s.inline.cert, s.inline.key = "", "", "", "", ""
	}
	into, from := reflect.ValueOf(&s.Config).Elem(), reflect.ValueOf(cfg)
	for _, field := range reflect.VisibleFields(from.Type()) {
		if value := from.FieldByIndex(field.Index); !field.Anonymous && !value.IsZero() {
			into.FieldByIndex(field.Index).Set(value)
		}
	}
}

// check returns what is wrong with the brokers and the security settings.
func (s settings) check() []error {
	var errs []error
	if len(s.Brokers) == 0 {
		errs = append(errs, errors.New("SLUICE_KAFKA_BROKERS is not set: give the brokers as host:port, comma-separated"))
	}
	for i, broker := range s.Brokers {
		if _, ok := brokerAddress(broker); !ok {
			// The text is not shown: a URL may hold a password.
			errs = append(errs, fmt.Errorf("SLUICE_KAFKA_BROKERS: entry %d is not of the form host:port", i+1))
		}
	}
	return append(errs, append(s.checkTLS(), s.checkSASL()...)...)
}

// brokerAddress returns a broker as host:port. As in Java, a listener's name may
// come first, and says nothing. The port may be left out.
func brokerAddress(broker string) (string, bool) {
	broker = strings.TrimSpace(broker)
	if _, rest, ok := strings.Cut(broker, "://"); ok {
		broker = strings.TrimSuffix(rest, "/")
	}
	if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
		broker += ":9092"
	}
	return broker, endpoint.IsHostPort(broker)
}

// properties returns the settings in librdkafka's terms.
func (s settings) properties(keys keys) properties {
	var brokers []string
	for _, broker := range s.Brokers {
		address, _ := brokerAddress(broker)
		brokers = append(brokers, address)
	}
	p := properties{
		"bootstrap.servers": strings.Join(brokers, ","),
		"client.rack":       s.rack,
		"security.protocol": "plaintext",
	}
	if s.usesTLS() {
		p["security.protocol"] = "ssl"
		maps.Copy(p, s.tlsProperties(keys))
	}
	if s.Mechanism != "" {
		p["security.protocol"] = "sasl_" + p["security.protocol"]
		maps.Copy(p, s.saslProperties())
	}
	maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
	return p
}

// problems gathers the faults of some settings.
type problems []error

func (p *problems) unless(ok bool, text string) {
	if !ok {
		*p = append(*p, errors.New(text))
	}
}

func anySet(values ...string) bool { return cmp.Or(values...) != "" }
