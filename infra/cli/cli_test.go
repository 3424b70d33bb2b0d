package cli

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/config"
	"sluice/offsets"
)

var update = flag.Bool("update", false, "add new names to testdata/frozen.txt")

func execute(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	code = Main(t.Context(), Process{Args: args, Stdout: &out, Stderr: &errs, Version: "v1.2.3"})
	return code, out.String(), errs.String()
}

func everyCommand(visit func(*cobra.Command)) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		visit(cmd)
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(newSession(Process{Stdout: io.Discard, Stderr: io.Discard}).rootCommand(nil))
}

// Deployments are written against these names. One may be added, but none removed.
func TestNamesAreFrozen(t *testing.T) {
	const path = "testdata/frozen.txt"
	var names []string
	for _, s := range config.NewCatalog() {
		if s.Family {
			names = append(names, config.Prefix+s.Name+"*")
		}
	}
	for _, name := range config.NewCatalog().Names() {
		names = append(names, config.Prefix+name)
	}
	everyCommand(func(cmd *cobra.Command) {
		names = append(names, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { names = append(names, cmd.CommandPath()+" --"+f.Name) })
	})
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	frozen := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	for _, name := range frozen {
		require.True(t, slices.Contains(names, name), "%s is frozen, and must stay", name)
	}
	slices.Sort(names)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(names, "\n")+"\n"), 0o644))
		return
	}
	require.Equal(t, frozen, names, "to freeze the new names, run: go test ./infra/cli -run Frozen -update")
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	everyCommand(func(cmd *cobra.Command) {
		if !cmd.Runnable() {
			return
		}
		code, out, _ := execute(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		require.Zero(t, code)
		require.Contains(t, out, "Examples:\n", cmd.CommandPath())
		require.Contains(t, cmd.Example, cmd.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", " ")) {
			line, _, _ = strings.Cut(line, "|")
			if args := strings.Fields(line); len(args) > 0 && args[0] == "sluice" {
				code, _, errs := execute(t, append(args[1:], "--help")...)
				require.Zero(t, code, "%s: %s", line, errs)
			}
		}
	})
}

func TestWrongUsageExits2WithTheNextStep(t *testing.T) {
	for args, want := range map[string]string{
		"statsu":                                "Did you mean this? status",
		"run now":                               "See: sluice run --help",
		"run --batch-row 5":                     "The nearest is --batch-rows",
		"backfill --form 1h":                    "The nearest is --from",
		"backfill":                              "SLUICE_BACKFILL_FROM",
		"backfill --from latest":                `"latest" is not earliest or a TIME`,
		"backfill --from yesterday":             `"yesterday" is not earliest or a TIME`,
		"backfill --from 1h --to now":           `"now" is not latest or a TIME`,
		"audit --from committed":                `"committed" is not earliest or a TIME`,
		"audit --to earliest":                   `"earliest" is not latest or a TIME`,
		"run --start yesterday":                 `"yesterday" is not earliest, latest, committed or a TIME`,
		"run --start-fallback committed":        `"committed" is not earliest, latest or a TIME`,
		"run --backfill-from 1h":                "run: sluice backfill",
		"run --rdkafka-enable-auto-commit=true": "SLUICE_RDKAFKA_ENABLE_AUTO_COMMIT",
		"--backfill-dry-run":                    "SLUICE_BACKFILL_FROM",
		"reset":                                 "must be earliest, latest, a TIME",
		"reset --to committed":                  "must be earliest, latest, a TIME",
		"reset --to orders/0=-1":                "topic/partition=offset",
		"reset --to latest --to orders/0=1":     "topic/partition=offset",
		"reset --to orders/0=1,orders/0=2":      "names orders/0 twice",
		"resolve --replay --skip":               "--replay and --skip were both given",
		"resolve --deadline 0":                  "must be above 0",
		"history --from earliest":               "must be a TIME",
		"history --from 1h --to 2h":             "must be before --to",
		"history --kind batches":                "must be batch, error, halt, action or schema",
		"dead-letters --samples -1":             "must be from 0 to",
		"status --watch --every 0":              "must be above 0",
		"pause":                                 "SLUICE_TABLE or SLUICE_PIPELINE",
		"completion dos":                        "See: sluice completion --help",
	} {
		code, out, errs := execute(t, append(strings.Fields(args), "--log-format=text")...)
		if !strings.Contains(errs, want) {
			// Where the arguments do not parse, the flag may not have been reached.
			require.Contains(t, errs, strings.ReplaceAll(want, `"`, `\"`), args)
		}
		require.Equal(t, ExitUsage, code, args)
		require.Empty(t, out, args)
	}
}

func TestOffATerminalEachWrongSettingIsALineOfJSON(t *testing.T) {
	t.Setenv("SLUICE_TABEL", "events")
	code, _, errs := execute(t, "--batch-rows", "0", "--topics", "a", "--clickhouse-dsn", "mysql://u:hunter22@db")
	require.Equal(t, ExitUsage, code)
	var got []string
	for line := range strings.Lines(errs) {
		var entry struct{ Level, Msg string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		got = append(got, entry.Level+" "+strings.Fields(entry.Msg)[0])
	}
	require.ElementsMatch(t, []string{
		"WARN SLUICE_TABEL", "ERROR SLUICE_TABLE", "ERROR SLUICE_BATCH_ROWS", "ERROR SLUICE_KAFKA_BROKERS", "ERROR SLUICE_CLICKHOUSE_DSN",
	}, got)
	require.NotContains(t, errs, "hunter22")
}

func TestASecretInAnErrorIsMasked(t *testing.T) {
	t.Setenv("SLUICE_CLICKHOUSE_PASSWORD", "hunter22")
	_, _, errs := execute(t, "run", "hunter22")
	require.Contains(t, errs, "[redacted]")
	require.NotContains(t, errs, "hunter22")
}

func TestExitCodes(t *testing.T) {
	require.Equal(t, ExitDecide, exitCode(fmt.Errorf("lane: %w", &offsets.Halt{})))
	require.Equal(t, ExitDecide, exitCode(errors.Join(decideError{io.EOF}, nil)))
	require.Equal(t, ExitUsage, exitCode(fmt.Errorf("table: %w", &handler.ConfigError{Err: io.EOF})))
	require.Equal(t, ExitFailed, exitCode(&handler.AwayError{Err: io.EOF}))
	require.Equal(t, ExitFailed, exitCode(handler.ErrDeclined))
}

func TestVersionAndCompletion(t *testing.T) {
	_, out, _ := execute(t, "version", "--json")
	require.Contains(t, out, `{"version":"v1.2.3","state_format":1,"librdkafka":"2.`)
	_, out, _ = execute(t, "help", "settings")
	require.Contains(t, out, "--batch-rows number, SLUICE_BATCH_ROWS (default ")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		_, out, _ = execute(t, "completion", shell)
		require.Contains(t, out, "__sluice_")
	}
	_, out, _ = execute(t, "__complete", "run", "--on-d")
	require.Contains(t, out, "--on-doubt\t")
	_, out, _ = execute(t, "__complete", "run", "--on-doubt", "")
	require.Contains(t, out, "halt\nreplay\n")
}

func TestParseResetTakesListsAndRepeats(t *testing.T) {
	request, err := parseReset([]string{"a.b/0=12, c/3=0", "c/4=9"})
	require.NoError(t, err)
	require.Equal(t, map[offsets.Key]int64{{Topic: "a.b"}: 12, {Topic: "c", Partition: 3}: 0, {Topic: "c", Partition: 4}: 9}, request.Offsets)
}

func TestQuestions(t *testing.T) {
	change := handler.Change{Summary: "Skip \x1b[2Jit.", Skipped: offsets.Intervals{{Start: 5, End: 1005}}.Of(offsets.Key{Topic: "orders"})}
	const shown = "If you go ahead:\nSkip \\x1b[2Jit.\nSkipped: 1,000 offsets\n  orders/0  [5,1005)  1,000\n"
	ask := func(ctx context.Context, stdin io.Reader, interactive, yes bool) (stdout, stderr string, err error) {
		var out, errs bytes.Buffer
		s := newSession(Process{Stdin: stdin, Stdout: &out, Stderr: &errs})
		s.interactive, s.yes = interactive, yes
		err = s.confirm(ctx)(change)
		return out.String(), errs.String(), err
	}
	for answer, want := range map[string]error{"y\n": nil, "\tYES \r\n": nil, "\n": handler.ErrDeclined, "yn\n": handler.ErrDeclined, "": handler.ErrDeclined} {
		_, errs, err := ask(t.Context(), strings.NewReader(answer), true, false)
		require.Equal(t, want, err, answer)
		require.Equal(t, shown+"Go ahead? [y/N] ", errs)
	}

	out, _, err := ask(t.Context(), strings.NewReader("y\n"), false, false)
	require.ErrorContains(t, err, "add --yes")
	require.Equal(t, ExitUsage, exitCode(err))
	require.Equal(t, shown, out)

	_, _, err = ask(t.Context(), nil, false, true)
	require.NoError(t, err)

	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	signalled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = ask(signalled, silent, true, false)
	require.Equal(t, handler.ErrDeclined, err)
}

func TestASignalDoesNotHideWhatACommandSays(t *testing.T) {
	require.NotContains(t, interrupted(context.Canceled).Error(), "context")
	require.ErrorContains(t, interrupted(fmt.Errorf("%w. To go on, run: sluice resume", context.Canceled)), "sluice resume")
}
