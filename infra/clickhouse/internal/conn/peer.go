package conn

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// Peer is what holds for as long as a connection does.
type Peer struct {
	UUID, Version, Zone string
	// Settings holds those of sluice's settings that the server knows.
	Settings map[string]Setting
}

// Setting is a setting's value for the user, and what its profile allows.
type Setting struct {
	Value  string
	Locked bool
	// Min and Max are empty where there is no bound.
	Min, Max string
}

// Nearest is the value closest to the wanted one that the user may set. To most
// settings 0 means no limit, and the greatest value is closest to that.
func (s Setting) Nearest(wanted string) string {
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return math.NaN()
		}
		return n
	}
	n := number(wanted)
	switch {
	case s.Locked:
		return s.Value
	case n > number(s.Max), n == 0 && n < number(s.Min) && s.Max != "":
		return s.Max
	case n < number(s.Min):
		return s.Min
	}
	return wanted
}

// Accepted leaves out the settings that the server would refuse, and brings the
// others within their bounds.
func (p Peer) Accepted(all settings.Set) settings.Set {
	out := make(settings.Set, len(all))
	for name, value := range all {
		s, known := p.Settings[name]
		if known && !s.Locked {
			out[name] = s.Nearest(value)
		}
	}
	return out
}

// classify is fault.Classify, for a server that was met. Unless it is the user who
// may only read, it is the server, as while one of Cloud is being replaced.
func (p Peer) classify(ctx context.Context, address string, err error) error {
	e := fault.In(address, err)
	if e != nil && fault.HasCode(e, proto.ErrReadonly) && p.Settings["readonly"].Value == "0" {
		return fault.Away("%w", e)
	}
	return fault.Classify(ctx, address, err)
}

// Before says that the server is older than a feature release.
func (p Peer) Before(year, month int) bool {
	var y, m int
	_, _ = fmt.Sscanf(p.Version, "%d.%d", &y, &m)
	return y < year || y == year && m < month
}

// Cloud says that the server is one of ClickHouse Cloud.
func (p Peer) Cloud() bool { return p.Settings["cloud_mode"].Value == "1" }
