package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/offsets"
)

func (s *session) resetCommand() *cobra.Command {
	var to []string
	cmd := &cobra.Command{
		Use:   "reset --to WHERE",
		Short: "Move a pipeline back or ahead",
		Long: `Move the live pipeline to earliest, latest, a TIME or another group's commits,
or single partitions to offsets. It shows what will be skipped or loaded again,
and asks. It is safe while workers run. With the brokers of another cluster, it
moves the pipeline there.

It deletes no rows: what is loaded again is in the table twice, unless you
removed it first. What is skipped can be filled in later by a backfill, which
needs --again for what was loaded once before.`,
		Example: `  sluice reset --to 2031-05-06T03:00:00Z
  sluice reset --to group:old-loader
  sluice reset --to orders/0=1200,orders/3=0 --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := parseReset(to)
			if err != nil {
				return err
			}
			return s.change(cmd.Context(), config.ToLoad(), func(p *app.Pipeline, confirm handler.Confirm) (handler.Change, error) {
				return p.Reset(cmd.Context(), request, confirm)
			})
		},
	}
	cmd.Flags().StringArrayVar(&to, "to", nil, "`WHERE`: earliest, latest, a TIME, group:NAME, or topic/partition=offset (comma-separated or repeated)")
	return cmd
}

func parseReset(to []string) (handler.ResetRequest, error) {
	const forms = "earliest, latest, a TIME (such as 2031-05-06T07:08:09Z or 36h), group:NAME, or topic/partition=offset"
	text := strings.Join(to, ",")
	if group, ok := strings.CutPrefix(strings.TrimSpace(text), "group:"); ok && group != "" && len(to) == 1 {
		return handler.ResetRequest{Group: group}, nil
	}
	if !strings.Contains(text, "=") {
		point, err := handler.ParsePoint(text, handler.Earliest, handler.Latest)
		if err != nil || point.Kind == "" {
			return handler.ResetRequest{}, usageError("--to is %q, but must be %s", text, forms)
		}
		return handler.ResetRequest{To: point}, nil
	}
	request := handler.ResetRequest{Offsets: map[offsets.Key]int64{}}
	for item := range strings.SplitSeq(text, ",") {
		key, offset, ok := parsePosition(strings.TrimSpace(item))
		if !ok {
			return handler.ResetRequest{}, usageError("--to has %q, but each of a list must be topic/partition=offset, such as orders/0=1200", item)
		}
		if _, twice := request.Offsets[key]; twice {
			return handler.ResetRequest{}, usageError("--to names %s twice", key)
		}
		request.Offsets[key] = offset
	}
	return request, nil
}

func parsePosition(text string) (key offsets.Key, offset int64, ok bool) {
	place, offsetText, _ := strings.Cut(text, "=")
	topic, partitionText, _ := strings.Cut(place, "/")
	partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
	position, offsetErr := strconv.ParseUint(offsetText, 10, 63)
	return offsets.Key{Topic: topic, Partition: int32(partition)}, int64(position), topic != "" && partitionErr == nil && offsetErr == nil
}
