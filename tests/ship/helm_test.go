//go:build chart

package ship

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// tree is any YAML mapping.
type tree = map[string]any

// helm keeps to the given cluster, or to none, and away from the user's own files.
func helm(t testing.TB, kubeconfig string, args ...string) *exec.Cmd {
	t.Helper()
	home := t.TempDir()
	if kubeconfig == "" {
		kubeconfig = filepath.Join(home, "none")
	}
	cmd := exec.Command("helm", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + kubeconfig}
	return cmd
}

func example(name string) string { return chart + "/examples/" + name + ".yaml" }

func examples(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(example("*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), ".yaml")
	}
	return paths
}

// valuesFlags lays more values over an example's.
func valuesFlags(t testing.TB, name string, more tree) []string {
	t.Helper()
	data, err := yaml.Marshal(more)
	require.NoError(t, err)
	return []string{"-f", example(name), "-f", writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), string(data))}
}

func template(t testing.TB, name string, more tree) *exec.Cmd {
	t.Helper()
	return helm(t, "", append([]string{"template", "orders", chart}, valuesFlags(t, name, more)...)...)
}

// manifest is the objects of a release.
type manifest []tree

func render(t testing.TB, name string, more tree) manifest {
	t.Helper()
	return parseManifest(t, succeed(t, template(t, name, more)))
}

func parseManifest(t testing.TB, text string) manifest {
	t.Helper()
	var objects manifest
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var object tree
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// find returns what is at a dotted path in the first object of a kind, or nil.
func (m manifest) find(kind, path string) any {
	for _, object := range m {
		if object["kind"] != kind {
			continue
		}
		var value any = object
		for key := range strings.SplitSeq(path, ".") {
			parent, _ := value.(tree)
			value = parent[key]
		}
		return value
	}
	return nil
}

// podTemplate returns the template of whichever workload the release has.
func (m manifest) podTemplate() tree {
	for kind, path := range map[string]string{"ScaledJob": "spec.jobTargetRef.template", "Deployment": "spec.template", "Job": "spec.template"} {
		if found, ok := m.find(kind, path).(tree); ok {
			return found
		}
	}
	return nil
}

// as gives a part of a manifest a type. Fields match by name, in any case.
func as[T any](t testing.TB, value any) T {
	t.Helper()
	require.NotNil(t, value)
	data, err := json.Marshal(value)
	require.NoError(t, err)
	var typed T
	require.NoError(t, json.Unmarshal(data, &typed))
	return typed
}

type secretKey struct{ Parameter, Name, Key string }

type trigger struct {
	Type, Name        string
	Metadata          map[string]string
	AuthenticationRef struct{ Name string }
}

type podSpec struct {
	RestartPolicy                 string
	TerminationGracePeriodSeconds int
	Containers                    []struct {
		Args []string
		Env  []struct {
			Name, Value string
			ValueFrom   struct{ SecretKeyRef secretKey }
		}
		LivenessProbe, ReadinessProbe struct{ HTTPGet struct{ Path string } }
		VolumeMounts                  []struct{ Name, MountPath string }
	}
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string }
		Secret    struct {
			SecretName string
			Items      []struct{ Key, Path string }
		}
	}
}

func (m manifest) pod(t testing.TB) podSpec {
	t.Helper()
	return as[podSpec](t, m.podTemplate()["spec"])
}

// env returns the pod's plain variables, without SLUICE_, as Kubernetes would expand them.
func (p podSpec) env() map[string]string {
	env := map[string]string{}
	for _, variable := range p.Containers[0].Env {
		env[strings.TrimPrefix(variable.Name, "SLUICE_")] = strings.NewReplacer("$$", "$", "$(SLUICE_", "<expanded>").Replace(variable.Value)
	}
	return env
}
