package registry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/goccy/go-json"

	"sluice/coerce/schema"
)

// apicurioAPI returns the root of Apicurio's own API. An address that names no
// version of it gets the second, which both 2.x and 3.x serve.
func apicurioAPI(base *url.URL) *url.URL {
	before, after, _ := strings.Cut(base.Path, "/apis/")
	if last := path.Base(base.Path); (last == "v2" || last == "v3") && !strings.HasPrefix(after, "ccompat") {
		return base
	}
	root := *base
	root.Path, root.RawPath = before, ""
	return root.JoinPath("apis", "registry", "v2")
}

func (c *Client) fromApicurio(ctx context.Context, ref schema.Ref) (document, error) {
	// Apicurio's imitation of Confluent's API knows which id it handed out.
	if ref.ID.Space == "" && strings.Contains(c.bases[0].Path, "/apis/ccompat") {
		return c.fromConfluent(ctx, ref)
	}
	space := cmp.Or(ref.ID.Space, schema.ContentID)
	what := fmt.Sprintf("the schema with the %s id %s", space, ref.ID)
	d, err := c.artifact(ctx, what, "ids", string(space)+"Ids", ref.ID.String())
	// The API gives content without its type.
	d.language = ref.Want
	return d, err
}

// artifact reads the content at a path, and the references below that.
func (c *Client) artifact(ctx context.Context, what string, at ...string) (d document, err error) {
	q := question{what: what, denies: apicurioDenies}
	q.address = func(base *url.URL) *url.URL {
		root := apicurioAPI(base)
		if at[0] == "groups" && path.Base(root.Path) == "v3" {
			return root.JoinPath(at...).JoinPath("content")
		}
		return root.JoinPath(at...)
	}
	q.take = func(body []byte) bool {
		d.text, body = string(body), bytes.TrimSpace(body)
		return len(body) > 0 && body[0] != '<' // No schema starts as a proxy's page does.
	}
	if _, err := c.ask(ctx, q); err != nil {
		return d, err
	}
	var references []struct{ Name, GroupID, ArtifactID, Version string }
	q.address = func(base *url.URL) *url.URL { return apicurioAPI(base).JoinPath(at...).JoinPath("references") }
	q.take = func(body []byte) bool { return json.Unmarshal(body, &references) == nil }
	code, err := c.ask(ctx, q)
	if code == http.StatusNotFound {
		return d, nil // The first releases of 2.x have no references.
	}
	for _, r := range references {
		d.references = append(d.references, link{r.Name, func() (document, error) {
			return c.artifact(ctx, fmt.Sprintf("version %q of the artifact %q, which a schema refers to", r.Version, r.ArtifactID),
				"groups", url.PathEscape(cmp.Or(r.GroupID, "default")), "artifacts", url.PathEscape(r.ArtifactID), "versions", url.PathEscape(r.Version))
		}})
	}
	return d, err
}

// apicurioDenies knows the registry's word by the exception that it names. A path
// that it does not serve is a plain NotFoundException.
func apicurioDenies(body []byte) bool {
	var e struct{ Name string }
	return json.Unmarshal(body, &e) == nil && e.Name != "NotFoundException" && strings.HasSuffix(e.Name, "NotFoundException")
}
