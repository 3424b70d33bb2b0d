package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/infra/app"
	"sluice/infra/config"
)

// remedies says what each flag of resolve does.
func remedies() map[handler.Remedy]string {
	return map[handler.Remedy]string{
		handler.Replay:        "send all of the halted batch again, or go on from an older state, which may repeat rows",
		handler.Landed:        "count the halted batch as loaded, since it is wholly there",
		handler.TrustToken:    "send the doubted batch again under its own token",
		handler.SkipBatch:     "give up the halted batch, which may lose rows",
		handler.DeadLetter:    "put all of the halted batch's messages in the dead letters",
		handler.RaiseDeadline: "give the halted batch this long for its inserts",
		handler.SkipGap:       "accept the loss of what retention has deleted",
		handler.AdoptTopic:    "go on with a recreated or truncated topic",
		handler.AcceptChange:  "store these settings' cluster, topics, format and target",
		handler.FollowMirror:  "move to these settings' cluster, and find each partition's place there",
		handler.FromCommits:   "rebuild a lost or older state from the group's commits",
		handler.StartOver:     "replace a lost state with a new one, at START",
	}
}

func (s *session) resolveCommand() *cobra.Command {
	var deadline time.Duration
	chosen := map[handler.Remedy]*bool{}
	cmd := &cobra.Command{
		Use:   "resolve",
		Short: "Show what stops a pipeline, and decide how it goes on",
		Long: `With no flag, list what is in doubt, missing or in conflict, with the ways out,
and exit 3 if there is anything. With one of the flags, apply that remedy to the
first trouble that it fits. What is given up is recorded in the history.
It needs the workers' settings.`,
		Example: `  sluice resolve
  sluice resolve --skip-gap
  sluice resolve --deadline 5m --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			request, err := pickRemedy(chosen, deadline, cmd.Flags().Changed(string(handler.RaiseDeadline)))
			if err != nil {
				return err
			}
			if request.Remedy == "" {
				return s.once(ctx, config.ToLoad(), func(p *app.Pipeline) error { return s.listTroubles(ctx, p) })
			}
			return s.change(ctx, config.ToLoad(), func(p *app.Pipeline, confirm handler.Confirm) (handler.Change, error) {
				return p.Resolve(ctx, request, confirm)
			})
		},
	}
	for remedy, usage := range remedies() {
		if remedy == handler.RaiseDeadline {
			cmd.Flags().DurationVar(&deadline, string(remedy), 0, usage)
		} else {
			chosen[remedy] = cmd.Flags().Bool(string(remedy), false, usage)
		}
	}
	return cmd
}

func pickRemedy(chosen map[handler.Remedy]*bool, deadline time.Duration, raise bool) (handler.ResolveRequest, error) {
	request := handler.ResolveRequest{Deadline: deadline}
	if raise {
		request.Remedy = handler.RaiseDeadline
		if deadline <= 0 {
			return request, usageError("--deadline is %s, but must be above 0", deadline)
		}
	}
	for remedy, given := range chosen {
		if *given && request.Remedy != "" {
			return request, usageError("--%s and --%s were both given: choose one remedy", min(remedy, request.Remedy), max(remedy, request.Remedy))
		} else if *given {
			request.Remedy = remedy
		}
	}
	return request, nil
}

func (s *session) listTroubles(ctx context.Context, p *app.Pipeline) error {
	troubles, err := p.Troubles(ctx)
	if err != nil {
		return err
	}
	report := struct {
		Pipeline string            `json:"pipeline"`
		Troubles []handler.Trouble `json:"troubles"`
	}{p.Options.Pipeline, append([]handler.Trouble{}, troubles...)}
	err = s.report(report, func(out *page) {
		if len(troubles) == 0 {
			out.line("Nothing stops pipeline %q.", report.Pipeline)
		}
		for _, trouble := range troubles {
			drawTrouble(out, trouble)
		}
	})
	if err == nil && len(troubles) > 0 {
		return decideError{fmt.Errorf("pipeline %q waits for a decision", report.Pipeline)}
	}
	return err
}

func drawTrouble(p *page, trouble handler.Trouble) {
	p.line("%s (lane %s)", trouble.Kind, trouble.Lane)
	p.block("  ", trouble.Message)
	p.ranges("  At stake", trouble.Ranges)
	drawTables(p, trouble.Tables)
	var rows [][]string
	for _, remedy := range trouble.Remedies {
		command := "sluice resolve --" + string(remedy)
		if remedy == handler.RaiseDeadline {
			command += " DURATION"
		}
		rows = append(rows, []string{command, remedies()[remedy]})
	}
	p.table("  ", rows)
}

// drawTables shows what each table has of a halted batch.
func drawTables(p *page, tables []handler.TableCount) {
	if len(tables) == 0 {
		return
	}
	count := func(n int) string {
		if n < 0 {
			return "unknown"
		}
		return strconv.Itoa(n)
	}
	rows := [][]string{{"TABLE", "ROWS EXPECTED", "ROWS FOUND", "PARTS LOGGED", "SHARD"}}
	for _, t := range tables {
		rows = append(rows, []string{t.Table, count(t.Expected), count(t.Found), count(t.Parts), t.Shard})
	}
	p.table("  ", rows)
}
