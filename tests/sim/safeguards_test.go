package sim

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"
)

// removal takes one safeguard out of the source.
type removal struct {
	safeguard, file, old, new string
}

func removals() []removal {
	return []removal{
		{"a swap's token is the same for all who race", "handler/internal/register/register.go",
			"dedup.SwapToken(next.Pipeline, after, next.Seq)", "dedup.SwapToken(next.Pipeline, next.WriteID, next.Seq)"},
		{"a swap is read back", "handler/internal/register/update.go",
			"err != nil || back.WriteID == next.WriteID", "true"},
		{"a plan starts at the next offset", "offsets/plan.go",
			"part.Start != c.Next() || ", ""},
		{"one batch holds a partition", "offsets/plan.go",
			"s.Holder(b.Lane, part.Key) != nil", "false"},
		{"every try has the same token", "handler/send.go",
			"w.batch.Attempt.Number, id),", "w.batch.Attempt.Number, id+s.register.Worker),"},
		{"a reset changes the tokens", "dedup/identity.go",
			"h.number(generation)", ""},
		{"a new attempt has new tokens", "dedup/identity.go",
			"batch, attempt, xxhash", "batch, 0, xxhash"},
		{"a replay uses the recorded routing", "handler/settle.go",
			"w.batch = *b\n", "w.batch = *b\nw.batch.Routing = s.target.table.Routing\nw.shards = make([]shardWork, len(w.batch.Routing.Shards))\n"},
		{"an open insert checks that its attempt is pending", "handler/send.go",
			"b, latest, err := s.stillPending(ctx, w)", "b, latest, err := &w.batch, s.register.Latest(), error(nil)"},
		{"a first send is trusted only if nobody has helped", "handler/send.go",
			`b.Attempt.Helper == "" && latest.Now.Sub(b.Attempt.StartedAt) < b.Deadline`, "latest.State != nil"},
		{"an evicted token is doubted", "dedup/doubt.go",
			"case 2*u.taken >= u.blocks:", "case false:"},
		{"an expired token is doubted", "dedup/doubt.go",
			"case u.lifetime > 0 &&", "case false &&"},
		{"an upgrade is doubted", "dedup/doubt.go",
			"then.Release != now.Release", "false"},
		{"a changed placement is doubted", "handler/target.go",
			"return t.placement(t.named(a.Columns)) == a.Placement", "return true"},
		{"a duplicate after a restart is doubted", "handler/send.go",
			"if ack.Duplicates > 0 {", "if false {"},
		{"evidence waits for earlier inserts", "handler/doubt.go",
			"if err := s.waitOutEarlier(ctx, w); err != nil {", "if err := error(nil); err != nil {"},
		{"evidence leaves out what has landed", "handler/doubt.go",
			"if !landed[w.result.Block.Origin(row)] {", "if true {"},
		{"a letter is marked once its record is loaded", "handler/letters.go",
			"if len(marked) == 0 {", "if true {"},
		{"a planned start no longer floats", "offsets/plan.go",
			"c.Floating = false", ""},
		{"a backfill leaves out what is loaded", "offsets/lanes.go",
			"return p.unheld(i).Without(p.inTable()...)", "return Intervals{}.With(i)"},
	}
}

// The compiler's overlay takes each safeguard out, so the product has no switch for it.
func TestEverySafeguardIsNeeded(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	for _, r := range removals() {
		t.Run(r.safeguard, func(t *testing.T) {
			path, dir := filepath.Join(root, r.file), t.TempDir()
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), r.old), "%s no longer has the safeguard as this test knows it", r.file)

			mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutant}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))
			require.NoError(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), r.old, r.new, 1)), 0o600))

			out, _ := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, "./soak", "-runs", "50000", "-failures", "1", "-threads", "1").CombinedOutput()
			require.Regexp(t, `(?m)^seed \d+: .*(is LOST|is REPEATED|two writes both took)`, string(out))
			t.Log(strings.SplitN(string(out), "\n", 3)[1])
		})
	}
}
