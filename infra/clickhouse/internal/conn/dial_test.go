package conn

import (
	"net"
	"testing"

	"github.com/ClickHouse/ch-go"
	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"
)

func TestCompressionFollowsTheLink(t *testing.T) {
	for _, c := range []struct {
		method, query, ip string
		want              ch.Compression
	}{
		{"auto", "", "127.0.0.1", ch.CompressionDisabled},
		{"auto", "", "10.1.2.3", ch.CompressionDisabled},
		{"auto", "", "203.0.113.1", ch.CompressionLZ4},
		{"auto", "?compress=zstd", "127.0.0.1", ch.CompressionZSTD},
		{"lz4", "?compress=zstd", "127.0.0.1", ch.CompressionLZ4},
		{"none", "", "203.0.113.1", ch.CompressionDisabled},
	} {
		options, err := chgo.ParseDSN("clickhouse://h" + c.query)
		require.NoError(t, err)
		require.Equal(t, c.want, (&Dialer{Options: options, Method: c.method}).compression(&net.TCPAddr{IP: net.ParseIP(c.ip)}), "%+v", c)
	}
}
