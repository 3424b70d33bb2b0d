package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"sluice/infra/kafka"
	"sluice/offsets"
)

func (s *session) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of sluice, its stored format and its libraries",
		Example: "  sluice version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			report := struct {
				Version     string `json:"version"`
				StateFormat int    `json:"state_format"`
				Librdkafka  string `json:"librdkafka"`
				Go          string `json:"go"`
				Platform    string `json:"platform"`
			}{s.version, offsets.Version, kafka.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return s.report(report, func(p *page) {
				p.line("sluice %s", report.Version)
				p.line("state format %d, librdkafka %s, %s, %s", report.StateFormat, report.Librdkafka, report.Go, report.Platform)
			})
		},
	}
}

// buildVersion falls back on what Go recorded of the checkout.
func buildVersion(stamped string) string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
