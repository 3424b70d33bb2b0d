package app

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/config"
)

func sources(flags config.Values) config.Sources {
	return config.Sources{Flags: flags, Variables: config.Values{"CLICKHOUSE_DSN": "clickhouse://127.0.0.1:1", "TABLE": "events"}}
}

func TestFitLowersOnlyDefaults(t *testing.T) {
	require.Empty(t, Fit(0))
	require.Empty(t, Fit(64<<30))

	s := sources(nil)
	s.Fitted = Fit(80 << 20)
	settings, err := s.Load(nil)
	require.NoError(t, err)
	require.Equal(t, 8<<20, settings.Options.BatchBytes)
	require.Equal(t, 5<<20, settings.Kafka.PrefetchBytes)

	s.Flags, s.Fitted = config.Values{"BATCH_BYTES": "100MiB"}, Fit(4<<20)
	settings, err = s.Load(nil)
	require.NoError(t, err, "the least container still gives valid settings")
	require.Equal(t, 100<<20, settings.Options.BatchBytes)
}

func TestPatiently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		away, wrong := &handler.AwayError{Service: "kafka", Err: errors.New("refused")}, errors.New("wrong")
		try := func(errs ...error) (time.Duration, error) {
			began := time.Now()
			_, err := Patiently(t.Context(), func() (bool, error) {
				err := errs[0]
				errs = errs[min(1, len(errs)-1):]
				return true, err
			})
			return time.Since(began), err
		}
		_, err := try(away, away, nil)
		require.NoError(t, err)
		took, err := try(wrong, nil)
		require.Equal(t, wrong, err)
		require.Zero(t, took)
		took, err = try(away)
		require.Equal(t, away, err)
		require.True(t, took > Patience/2 && took <= Patience, took)
	})
}

func TestARestartReadsTheSettingsAgainAndKeepsTheClockRunning(t *testing.T) {
	s := sources(config.Values{"MAX_RUNTIME": "1h", "BATCH_ROWS": "1"})
	load := func() (*config.Settings, error) { return s.Load(nil) }
	settings, err := load()
	require.NoError(t, err)
	var runs []handler.Options
	err = NewProcess(settings, "test", slog.New(slog.DiscardHandler)).Serve(t.Context(), settings, load, func(p *Pipeline) error {
		runs = append(runs, p.Options)
		s.Flags["BATCH_ROWS"] = []string{"2", "none"}[len(runs)-1]
		return handler.ErrRestart
	})
	require.ErrorAs(t, err, new(*handler.ConfigError))
	require.Len(t, runs, 2)
	require.Equal(t, 2, runs[1].BatchRows)
	require.Less(t, runs[1].MaxRuntime, runs[0].MaxRuntime)
}
