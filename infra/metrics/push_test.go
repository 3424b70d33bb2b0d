package metrics

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests are about gateways that fail. tests/ship runs the real one.

type flakyGateway struct {
	url     string
	refuses atomic.Bool

	mu    sync.Mutex
	calls []string
}

// newFlakyGateway asks for a password, and refuses pushes when told to.
func newFlakyGateway(t *testing.T) *flakyGateway {
	g := &flakyGateway{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || g.refuses.Load() && r.Method == http.MethodPut {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		g.calls = append(g.calls, r.Method+" "+r.URL.Path)
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(server.Close)
	g.url = strings.Replace(server.URL, "://", "://me:hunter2@", 1) + "/"
	return g
}

func TestAGroupMovesOnlyWhenItsGatewayFails(t *testing.T) {
	gateways := []*flakyGateway{newFlakyGateway(t), newFlakyGateway(t)}
	cfg := validConfig()
	cfg.PushGateways = []string{gateways[0].url, gateways[1].url}
	urls, err := cfg.gatewayURLs()
	require.NoError(t, err)
	var log bytes.Buffer
	p := newPusher(cfg, urls, "w", newMetrics(cfg), slog.New(slog.NewTextHandler(&log, nil)))
	first, second := gateways[p.current], gateways[1-p.current]

	p.push(t.Context())
	first.refuses.Store(true)
	p.push(t.Context())
	first.refuses.Store(false)
	p.push(t.Context())
	const group = " /metrics/job/sluice/instance/w"
	require.Equal(t, []string{"PUT" + group, "DELETE" + group}, first.calls)
	require.Equal(t, []string{"PUT" + group, "PUT" + group}, second.calls)

	first.refuses.Store(true)
	second.refuses.Store(true)
	p.push(t.Context())
	p.push(t.Context())
	require.Equal(t, 1, strings.Count(log.String(), "no push gateway takes the metrics"))
	require.NotContains(t, log.String(), "hunter2")
}

func TestASilentGatewayDoesNotHoldTheExit(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer server.Close()
	defer close(release)

	cfg := validConfig()
	cfg.PushGateways = []string{server.URL}
	var log bytes.Buffer
	stop, err := New(cfg, "v1", slog.New(slog.NewTextHandler(&log, nil))).Start(t.Context())
	require.NoError(t, err)
	stop()
	require.Contains(t, log.String(), "no push gateway takes the metrics")
}
