// Package ship checks what is shipped around the binary: the chart, the image,
// the alerts and the archive. A test that needs more tools than Go is behind a
// build tag, and has a target in the Makefile.
package ship

import (
	"go/build/constraint"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"sluice/infra/config"
)

const (
	root  = "../.."
	chart = root + "/helm/sluice"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// readYAML reads JSON too.
func readYAML[T any](t testing.TB, path string) T {
	t.Helper()
	var value T
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, path)), &value))
	return value
}

type schema struct {
	Properties map[string]schema
}

// leaves lists the dotted names of a schema's values.
func (s schema) leaves(prefix string) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if child := s.Properties[name]; child.Properties != nil {
			names = append(names, child.leaves(prefix+name+".")...)
		} else {
			names = append(names, prefix+name)
		}
	}
	return names
}

// Users' values files are written against testdata/values.txt. A line may be
// added to it, but none may change or go.
func TestValuesAreFrozenAndHaveDefaults(t *testing.T) {
	names := readYAML[schema](t, chart+"/values.schema.json").leaves("")
	require.Equal(t, strings.Fields(readFile(t, "testdata/values.txt")), names)

	defaults := readYAML[map[string]any](t, chart+"/values.yaml")
	for _, name := range names {
		if name == "global" || name == "enabled" { // A parent chart passes these down.
			continue
		}
		parent, child, nested := strings.Cut(name, ".")
		require.Contains(t, defaults, parent)
		if nested {
			require.Contains(t, defaults[parent], child)
		}
	}
}

func TestTemplatesKnowWhichSettingsAreSecret(t *testing.T) {
	pattern := func(name string) *regexp.Regexp {
		_, rest, found := strings.Cut(readFile(t, chart+"/templates/_settings.tpl"), `define "sluice.`+name+`" -}}`+"\n")
		require.True(t, found)
		line, _, _ := strings.Cut(rest, "\n")
		return regexp.MustCompile(line)
	}
	secret, file := pattern("secretSettings"), pattern("fileSettings")
	catalog := config.NewCatalog()
	for _, name := range append(catalog.Names(), "RDKAFKA_SASL_PASSWORD", "RDKAFKA_SSL_KEY_PEM", "RDKAFKA_CLIENT_RACK") {
		setting, found := catalog.Find(name)
		require.True(t, found, name)
		if setting.Name != name {
			continue
		}
		require.Equal(t, setting.Secret, secret.MatchString(name), "is %s secret?", name)
		require.False(t, setting.Secret && file.MatchString(name), "%s cannot be both a secret and a path", name)
	}
}

// A file behind a tag that the linters do not know would be checked by nothing.
func TestEveryBuildTagIsLinted(t *testing.T) {
	type lintConfig struct {
		Run struct {
			Tags []string `yaml:"build-tags"`
		}
	}
	known := readYAML[lintConfig](t, root+"/.golangci.yml").Run.Tags
	// These choose between variants of one piece of code.
	known = append(known, "linux", "darwin", "unix", "amd64", "arm64", "purego", "race", "dynamic", "cgo")
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		line, _, _ := strings.Cut(readFile(t, path), "\n")
		if constraint.IsGoBuild(line) {
			require.Subset(t, known, regexp.MustCompile(`\w+`).FindAllString(strings.TrimPrefix(line, "//go:build"), -1), path)
		}
		return nil
	}))
}
