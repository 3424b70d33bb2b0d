package fault

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/ClickHouse/ch-go"
	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/handler"
)

func TestErrorsOfAnInsert(t *testing.T) {
	kind := func(err error) string {
		refused, isRefused := errors.AsType[*handler.RefusedError](err)
		_, isConfig := errors.AsType[*handler.ConfigError](err)
		switch {
		case isRefused && refused.Heavy:
			return "heavy"
		case isRefused:
			return "refused"
		case isConfig:
			return "config"
		case IsAway(err):
			return "away"
		}
		return "plain"
	}
	sent := func(code int32, message string) error { return &chgo.Exception{Code: code, Message: message} }
	for err, want := range map[error]string{
		io.EOF: "away",
		sent(252, "Too many parts (3001 with average size of 1 KiB)"):    "away",
		sent(252, "Too many partitions for single INSERT block"):         "heavy",
		sent(241, "(total) memory limit exceeded"):                       "away",
		sent(241, "Query memory limit exceeded"):                         "heavy",
		sent(241, "Memory limit (for query) exceeded"):                   "heavy",
		sent(243, "Cannot reserve 1.00 MiB, not enough space"):           "away",
		sent(319, "Unknown status of part"):                              "away",
		sent(497, "Not enough privileges"):                               "config",
		sent(49, "Logical error"):                                        "plain",
		&ch.Exception{Code: 159, Message: "Timeout exceeded"}:            "heavy",
		&ch.Exception{Code: 469, Message: "Constraint `c` is violated."}: "refused",
	} {
		require.Equal(t, want, kind(BlameRows(Classify(t.Context(), "a:9000", err))), "%v", err)
	}
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	require.Equal(t, context.Canceled, Classify(canceled, "a:9000", io.EOF))
}
