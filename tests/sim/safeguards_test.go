package sim

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"
)

// removal takes one safeguard out of the source.
type removal struct {
	safeguard, file string
	// site occurs once in the file, with the part that is changed in {{braces}}. In change, $ stands for that part,
	// and OFF is true where the safeguard is out.
	site, change string
	// focus is the soak's flag of that name.
	focus string
	// also names a backstop that must go too, and finds the violation if that is no loss or repeat.
	also, finds string
}

const (
	never  = "(!OFF && ($))"
	always = "(OFF || ($))"
)

func instead(value string) string { return "pick(OFF, " + value + ", $)" }
func first(code string) string    { return "if OFF {\n" + code + "\n}\n$" }

// switches is added to each package that has a removal.
const switches = `package %s

import (
	"os"
	"strings"
)

var removed = os.Getenv("SAFEGUARDS_REMOVED")

func off(mark string) bool { return strings.Contains(removed, mark) }

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
`

func mark(safeguard string) string { return "[" + safeguard + "]" }

// buildWithSwitches builds the soak once, through the compiler's overlay, with a switch at every safeguard. The
// product itself has none.
func buildWithSwitches(t *testing.T, all []removal) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	sources := map[string]string{}
	for _, r := range all {
		path := filepath.Join(root, r.file)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			sources[path] = string(source)
			sources[filepath.Join(filepath.Dir(path), "switches.go")] = fmt.Sprintf(switches, filepath.Base(filepath.Dir(path)))
		}
		site := regexp.MustCompile(`(?s)^(.*)\{\{(.*)\}\}(.*)$`).FindStringSubmatch(r.site)
		old := strings.Join(site[1:], "")
		require.Equal(t, 1, strings.Count(sources[path], old), "%s no longer has %q, by which %s", r.file, old, r.safeguard)
		changed := strings.NewReplacer("$", site[2], "OFF", "off("+strconv.Quote(mark(r.safeguard))+")").Replace(r.change)
		sources[path] = strings.Replace(sources[path], old, site[1]+changed+site[3], 1)
	}
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		require.NoError(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	overlayPath, soak := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "soak")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlayPath, "-o", soak, "./soak").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return soak
}

func TestEverySafeguardIsNeeded(t *testing.T) {
	soak := buildWithSwitches(t, append(removals(), backstops()...))
	for _, r := range removals() {
		t.Run(r.safeguard, func(t *testing.T) {
			play := func(removed string, args ...string) string {
				cmd := exec.CommandContext(t.Context(), soak, append(args, "-focus", r.focus, "-failures", "1", "-threads", "1")...)
				cmd.Env = append(os.Environ(), "SAFEGUARDS_REMOVED="+removed)
				out, _ := cmd.CombinedOutput()
				return string(out)
			}
			wanted := cmp.Or(r.finds, "is LOST|is REPEATED")
			out := play(mark(r.safeguard)+mark(r.also), "-runs", "5000", "-only", wanted)
			found := regexp.MustCompile(`(?m)^seed (\d+): .*`).FindStringSubmatch(out)
			require.NotNil(t, found, out)
			t.Log(found[0])
			require.Contains(t, play("", "-first", found[1], "-runs", "1"), " 0 runs with violations", "with the safeguard in place")
		})
	}
}
