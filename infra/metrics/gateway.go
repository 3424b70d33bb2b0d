package metrics

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/goccy/go-json"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"
)

const (
	// A listing holds every metric on the gateway, so it gets longer than a push.
	listTimeout     = 30 * time.Second
	maxListingBytes = 128 << 20
)

// gateway speaks to one push gateway about the groups of one job.
type gateway struct {
	// url has no user or password, since errors quote it.
	url    string
	user   *url.Userinfo
	job    string
	client *http.Client
}

func newGateway(u *url.URL, job string, client *http.Client) gateway {
	bare := *u
	bare.User = nil
	return gateway{url: bare.String(), user: u.User, job: job, client: client}
}

// doer adapts a function to push.HTTPDoer.
type doer func(*http.Request) (*http.Response, error)

func (d doer) Do(req *http.Request) (*http.Response, error) { return d(req) }

func (g gateway) authorize(req *http.Request) *http.Request {
	if g.user != nil {
		password, _ := g.user.Password()
		req.SetBasicAuth(g.user.Username(), password)
	}
	return req
}

// group binds ctx through the client, since the library's Delete takes none.
func (g gateway) group(ctx context.Context, instance string) *push.Pusher {
	return push.New(g.url, g.job).Grouping("instance", instance).Client(doer(func(req *http.Request) (*http.Response, error) {
		return g.client.Do(g.authorize(req.WithContext(ctx))) //nolint:gosec // The URL is the operator's own setting.
	}))
}

// put replaces the whole group, so series that have gone do not stay.
func (g gateway) put(ctx context.Context, instance string, source prometheus.Gatherer) error {
	return g.group(ctx, instance).Gatherer(source).PushContext(ctx)
}

func (g gateway) delete(ctx context.Context, instance string) error {
	return g.group(ctx, instance).Delete()
}

// listing is the part of /api/v1/metrics that a sweep needs.
type listing struct {
	Data []struct {
		Labels map[string]string `json:"labels"`
		// Build is there only in a group that sluice pushed.
		Build *struct {
			Pushed time.Time `json:"time_stamp"`
		} `json:"sluice_build_info"`
	} `json:"data"`
}

// olderThan lists the instances of this job whose last push is older than age.
func (g gateway) olderThan(ctx context.Context, age time.Duration) ([]string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url+"/api/v1/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Timeout: listTimeout}).Do(g.authorize(req))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", req.URL, resp.Status)
	}
	var groups listing
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxListingBytes)).Decode(&groups); err != nil {
		return nil, fmt.Errorf("reading %s: %w", req.URL, err)
	}
	// The gateway's clock stamped the pushes, so it is the one to compare with.
	now, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	var instances []string
	for _, group := range groups.Data {
		ours := group.Build != nil && len(group.Labels) == 2 && group.Labels["job"] == g.job && group.Labels["instance"] != ""
		if ours && now.Sub(group.Build.Pushed) > age {
			instances = append(instances, group.Labels["instance"])
		}
	}
	return instances, nil
}
