//go:build chart

package ship

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// cluster is a real kube-apiserver and etcd, on loopback. It has no controllers, so nothing runs in it.
type cluster struct {
	url, token, kubeconfig string
	client                 *http.Client
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	dir, ca := t.TempDir(), testbed.NewCA(t)
	cert := ca.Issue(t, "127.0.0.1")
	addr, etcd, peer := testbed.FreeAddr(), "http://"+testbed.FreeAddr(), "http://"+testbed.FreeAddr()
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	c := &cluster{
		url: "https://" + addr, token: rand.Text(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}},
	}
	c.kubeconfig = writeFile(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, c.url, ca.CertFile, c.token))

	awaitOK(t, testbed.StartProcess(t, exec.Command("etcd", "--data-dir", filepath.Join(dir, "etcd"),
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)), etcd+"/health")
	server := testbed.StartProcess(t, exec.Command("kube-apiserver", "--etcd-servers", etcd,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", cert.CertFile, "--tls-private-key-file", cert.KeyFile,
		"--service-account-issuer", c.url, "--service-account-key-file", cert.CertFile, "--service-account-signing-key-file", cert.KeyFile,
		"--token-auth-file", writeFile(t, filepath.Join(dir, "tokens"), c.token+",test,test,system:masters\n")))
	server.Await(t, "the API server", func() bool {
		status, _ := c.call(t, http.MethodGet, "/readyz", nil)
		return status == http.StatusOK
	})
	return c
}

func (c *cluster) call(t *testing.T, method, path string, object tree) (status int, body string) {
	t.Helper()
	data, err := json.Marshal(object)
	require.NoError(t, err)
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(data))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	return exchange(c.client, request)
}

func (c *cluster) create(t *testing.T, path string, object tree) {
	t.Helper()
	status, body := c.call(t, http.MethodPost, path, object)
	require.Equal(t, http.StatusCreated, status, body)
}

// dryRunPath is where an object is created in a dry run that refuses unknown fields.
func dryRunPath(namespace string, object tree) string {
	api := fmt.Sprint("/apis/", object["apiVersion"])
	if object["apiVersion"] == "v1" {
		api = "/api/v1"
	}
	return fmt.Sprintf("%s/namespaces/%s/%ss?dryRun=All&fieldValidation=Strict", api, namespace, strings.ToLower(fmt.Sprint(object["kind"])))
}

func (c *cluster) installCRDs(t *testing.T) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(os.Getenv("KEDA_CRDS"), "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "KEDA_CRDS must name a folder of KEDA's CRDs")
	for _, path := range append(paths, "testdata/operator-kinds.yaml") {
		for _, crd := range parseManifest(t, readFile(t, path)) {
			c.create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
		}
	}
	testbed.Eventually(t, "the CRDs to be served", func() bool {
		_, keda := c.call(t, http.MethodGet, "/apis/keda.sh/v1alpha1", nil)
		_, operator := c.call(t, http.MethodGet, "/apis/monitoring.coreos.com/v1", nil)
		for _, kind := range []string{"ScaledJob", "ScaledObject", "TriggerAuthentication", "PodMonitor", "PrometheusRule"} {
			if !strings.Contains(keda+operator, `"`+kind+`"`) {
				return false
			}
		}
		return true
	})
}

func (c *cluster) restrictedNamespace(t *testing.T, name string) {
	t.Helper()
	c.create(t, "/api/v1/namespaces", tree{"metadata": tree{"name": name, "labels": tree{"pod-security.kubernetes.io/enforce": "restricted"}}})
}

func podOf(release manifest) tree {
	pod := tree{"apiVersion": "v1", "kind": "Pod", "spec": release.podTemplate()["spec"]}
	metadata, _ := release.podTemplate()["metadata"].(tree)
	metadata = maps.Clone(metadata)
	metadata["name"], pod["metadata"] = "worker", metadata
	return pod
}

func TestChartOnARealAPIServer(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.installCRDs(t)
	values := func(t *testing.T, name string, more tree) []string {
		return append([]string{"orders", chart, "--namespace", name}, valuesFlags(t, name, more)...)
	}

	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			c.restrictedNamespace(t, name)
			release := parseManifest(t, succeed(t, helm(t, "", append([]string{"template"}, values(t, name, nil)...)...)))
			for _, object := range release {
				c.create(t, dryRunPath(name, object), object)
			}
			require.Contains(t, succeed(t, helm(t, c.kubeconfig, append([]string{"install"}, values(t, name, nil)...)...)), "kubectl -n "+name)

			// The server checks these two only when a controller makes them.
			c.create(t, dryRunPath(name, podOf(release)), podOf(release))
			if spec := release.find("ScaledJob", "spec.jobTargetRef"); spec != nil {
				job := tree{"apiVersion": "batch/v1", "kind": "Job", "metadata": tree{"name": "worker"}, "spec": spec}
				c.create(t, dryRunPath(name, job), job)
			}
			// An upgrade fails if it changes what cannot change, such as a Job's template.
			succeed(t, helm(t, c.kubeconfig, append([]string{"upgrade"}, values(t, name, tree{"image": tree{"tag": "next"}})...)...))
		})
	}

	t.Run("MSK's token provider is named once", func(t *testing.T) {
		for parameter, named := range map[string]bool{"sasl": true, "saslTokenProvider": false} {
			name := strings.ToLower(parameter)
			c.create(t, "/apis/keda.sh/v1alpha1/namespaces/default/triggerauthentications", tree{
				"apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": tree{"name": name},
				"spec": tree{"secretTargetRef": []tree{{"parameter": parameter, "name": "msk", "key": "value"}}},
			})
			args := append([]string{"template", "orders", chart, "--dry-run=server"}, valuesFlags(t, "msk", tree{"keda": tree{"triggerAuthentication": name}})...)
			kafka := parseManifest(t, succeed(t, helm(t, c.kubeconfig, args...))).triggers(t)[0]
			require.Equal(t, named, kafka.Metadata["saslTokenProvider"] == "aws_msk_iam", parameter)
		}
	})

	t.Run("the server refuses what is wrong", func(t *testing.T) {
		const namespace = "default"
		c.restrictedNamespace(t, "wrong")
		c.create(t, "/api/v1/namespaces/wrong/serviceaccounts", tree{"metadata": tree{"name": "orders-sluice"}})
		pod := podOf(render(t, "scaledjob", tree{"securityContext": tree{"allowPrivilegeEscalation": true}}))
		_, body := c.call(t, http.MethodPost, dryRunPath("wrong", pod), pod)
		require.Contains(t, body, "violates PodSecurity")

		release := render(t, "scaledjob", tree{"resources": tree{"limit": tree{"cpu": 1}}})
		scaledJob := release[len(release)-1]
		_, body = c.call(t, http.MethodPost, dryRunPath(namespace, scaledJob), scaledJob)
		require.Contains(t, body, "unknown field")
	})
}
