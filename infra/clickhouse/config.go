package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"

	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/infra/endpoint"
	"sluice/shard"
)

// Config says where a pipeline's table and sluice's own tables are.
type Config struct {
	DSN         string        `envconfig:"CLICKHOUSE_DSN" needed:"true" secret:"true" desc:"The native port, as clickhouse://user:pass@host:9000/db. Add ?secure=true for TLS. Several hosts, comma-separated, must be replicas of each other."`
	User        string        `envconfig:"CLICKHOUSE_USER" desc:"The user, in place of the DSN's."`
	Password    string        `envconfig:"CLICKHOUSE_PASSWORD" secret:"true" desc:"The password, in place of the DSN's. It needs no URL escapes."`
	TLSCA       string        `envconfig:"CLICKHOUSE_TLS_CA" desc:"A PEM file with the CA that signed the server's certificate. It turns TLS on. By default the system's CAs are trusted."`
	TLSCert     string        `envconfig:"CLICKHOUSE_TLS_CERT" desc:"A PEM file with the client's certificate. It turns TLS on, and is read again for each new connection."`
	TLSKey      string        `envconfig:"CLICKHOUSE_TLS_KEY" desc:"A PEM file with the client's key, unless that is in the certificate's file."`
	Compression Compression   `envconfig:"CLICKHOUSE_COMPRESSION" default:"auto" oneof:"auto,none,lz4,zstd" desc:"How inserts are compressed. auto follows the DSN's compress, or else is none for a loopback or private address and lz4 for any other."`
	Timeout     time.Duration `envconfig:"CLICKHOUSE_TIMEOUT" default:"20s" desc:"How long a server may stay silent, in anything but an insert, before it counts as away."`

	Settings map[string]string `prefix:"CLICKHOUSE_SETTING_" desc:"Any ClickHouse setting for the inserts, such as SLUICE_CLICKHOUSE_SETTING_WORKLOAD. One that would break the promise is refused."`

	Table        string `envconfig:"TABLE" needed:"true" desc:"The table to load: table or db.table. Its columns are the schema."`
	CreateTable  bool   `envconfig:"CREATE_TABLE" default:"false" desc:"Create TABLE where it is missing, as sluice preview --sql would. One that exists is never changed."`
	InputColumns string `envconfig:"INPUT_COLUMNS" desc:"A message's structure for TRANSFORM, such as 'id UInt64, tags Array(String), _offset Int64'. By default it is the table's."`
	Transform    string `envconfig:"TRANSFORM" desc:"A SELECT … FROM input, which ClickHouse runs on each batch. Its columns match the table's by name."`

	Cluster string `envconfig:"CLUSTER" desc:"A name in system.clusters. Rows are written straight to TABLE on each of its shards."`
	Shards  string `envconfig:"SHARDS" desc:"The shards' replicas, as a:9000,b:9000;c:9000,d:9000, in place of a cluster's addresses."`
	shard.Options

	StateDatabase string        `envconfig:"STATE_DATABASE" desc:"The home of sluice_offsets, sluice_dead_letters and sluice_history. By default it is the table's."`
	HistoryTTL    time.Duration `envconfig:"HISTORY_TTL" default:"720h" desc:"How long the history entries that this worker writes are kept."`

	// BatchRows is the value of BATCH_ROWS, on which the default routing rests.
	BatchRows int `ignored:"true"`
	// InsertDeadline is the value of INSERT_DEADLINE, which the user's profile must allow. 0 is not checked.
	InsertDeadline time.Duration `ignored:"true"`
}

// Compression is a way to compress inserts.
type Compression string

// The ways. LZ4 costs the loader about a third more CPU than none, and pays where
// traffic costs money, even to a private address.
const (
	CompressAuto Compression = "auto"
	CompressNone Compression = "none"
	CompressLZ4  Compression = "lz4"
	CompressZSTD Compression = "zstd"
)

// The defaults of a Config that was not read from settings.
const (
	defaultTimeout    = 20 * time.Second
	defaultHistoryTTL = 720 * time.Hour
	// maxHistoryTTL keeps an entry's expiry within the range of a DateTime.
	maxHistoryTTL = 30 * 365 * 24 * time.Hour
)

// Validate returns one error for each wrong setting, joined.
func (c Config) Validate() error {
	errs := []error{c.Options.Validate()}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	if c.DSN != "" {
		_, err := c.options()
		errs = append(errs, err)
	}
	_, named := quote.ParseTable(c.Table)
	check(named || c.Table == "", "SLUICE_TABLE is %q, but must be table or db.table; put a name that holds a dot in backquotes", c.Table)
	_, err := parseShards(c.Shards, false)
	errs = append(errs, err, settings.Check("SLUICE_CLICKHOUSE_SETTING_", c.Settings), checkTransform(c.transformSQL()))
	check(!c.CreateTable || c.Transform+c.InputColumns == "", "SLUICE_CREATE_TABLE makes a table for the messages as they are, and SLUICE_TRANSFORM changes them: create the table yourself")
	check(c.Cluster == "" || c.Shards == "", "SLUICE_CLUSTER and SLUICE_SHARDS are both set: keep one")
	check(c.TLSKey == "" || c.TLSCert != "", "SLUICE_CLICKHOUSE_TLS_KEY is set, so SLUICE_CLICKHOUSE_TLS_CERT must name its certificate")
	check(c.Timeout == 0 || c.Timeout >= time.Second, "SLUICE_CLICKHOUSE_TIMEOUT is %s, but must be at least 1s", c.Timeout)
	check(c.HistoryTTL >= 0 && c.HistoryTTL <= maxHistoryTTL, "SLUICE_HISTORY_TTL is %s, but must be above 0 and at most 30 years", c.HistoryTTL)
	return errors.Join(errs...)
}

// Target is the table's name as "db.table", or empty when none is set.
func (c Config) Target() string {
	if c.Table == "" {
		return ""
	}
	return c.target().String()
}

// Servers is a text that is the same for configurations with the same addresses.
func (c Config) Servers() string {
	opt, err := c.options()
	if err != nil {
		return ""
	}
	return fmt.Sprint(slices.Sorted(slices.Values(opt.Addr)), []string{c.Cluster, c.Shards})
}

func (c Config) target() quote.Table {
	name, _ := quote.ParseTable(c.Table)
	if name.Database == "" {
		name.Database = "default"
		if opt, err := c.options(); err == nil {
			name.Database = cmp.Or(opt.Auth.Database, name.Database)
		}
	}
	return name
}

// options reads the DSN. Its errors never quote it, since it may hold a password.
func (c Config) options() (*chgo.Options, error) {
	const form = "clickhouse://user:pass@host:9000/db"
	dsn := strings.TrimSpace(c.DSN)
	switch scheme, _, _ := strings.Cut(strings.ToLower(dsn), "://"); scheme {
	case "clickhouse", "tcp":
	case "http", "https":
		// Only the native protocol can open an insert before it sends rows, as the fence needs.
		return nil, errors.New("SLUICE_CLICKHOUSE_DSN is an HTTP address, but sluice needs the native port: " +
			"use clickhouse://host:9000, or clickhouse://host:9440?secure=true")
	default:
		return nil, errors.New("SLUICE_CLICKHOUSE_DSN must have the form " + form)
	}
	opt, err := chgo.ParseDSN(dsn)
	if err != nil || cutInPassword(dsn, opt) {
		return nil, errors.New("SLUICE_CLICKHOUSE_DSN does not parse as " + form +
			": check its options, and escape the password for a URL or give it in SLUICE_CLICKHOUSE_PASSWORD")
	}
	opt.Auth.Username = cmp.Or(c.User, opt.Auth.Username, "default")
	opt.Auth.Password = cmp.Or(c.Password, opt.Auth.Password)
	for i, address := range opt.Addr {
		if opt.Addr[i] = withPort(address, c.secure(opt)); !endpoint.IsHostPort(opt.Addr[i]) {
			return nil, fmt.Errorf("SLUICE_CLICKHOUSE_DSN: address %d is not of the form host:port", i+1)
		}
	}
	return opt, settings.Check("SLUICE_CLICKHOUSE_DSN's option ", dsnSettings(opt))
}

// cutInPassword says that a /, ? or # in the password seems to have ended the
// address early. Part of the password would then be taken, and shown, for a name.
func cutInPassword(dsn string, opt *chgo.Options) bool {
	for name, value := range dsnSettings(opt) {
		if strings.Contains(name+value, "@") {
			return true
		}
	}
	return strings.Contains(dsn, "#") || strings.Contains(opt.Auth.Database, "@")
}

func (c Config) secure(opt *chgo.Options) bool {
	return opt.TLS != nil || c.TLSCA != "" || c.TLSCert != ""
}

// dsnSettings are the DSN's options that are the server's and not the driver's.
func dsnSettings(opt *chgo.Options) settings.Set {
	out := settings.Set{}
	for name, value := range opt.Settings {
		out[name] = fmt.Sprint(value)
	}
	return out
}

// parseShards reads SLUICE_SHARDS into each shard's addresses.
func parseShards(text string, secure bool) ([][]string, error) {
	var shards [][]string
	seen := map[string]bool{}
	for replicas := range strings.SplitSeq(text, ";") {
		if strings.TrimSpace(replicas) == "" {
			continue
		}
		var addresses []string
		for address := range strings.SplitSeq(replicas, ",") {
			if address = withPort(strings.TrimSpace(address), secure); !endpoint.IsHostPort(address) {
				return nil, errors.New("SLUICE_SHARDS must have the form a:9000,b:9000;c:9000,d:9000; the user and password are the DSN's")
			}
			if seen[address] {
				return nil, fmt.Errorf("SLUICE_SHARDS names %s twice", address)
			}
			seen[address] = true
			addresses = append(addresses, address)
		}
		shards = append(shards, addresses)
	}
	return shards, nil
}

// withPort adds ClickHouse's usual port to an address that has none.
func withPort(address string, secure bool) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	if secure {
		return net.JoinHostPort(strings.Trim(address, "[]"), "9440")
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), "9000")
}
