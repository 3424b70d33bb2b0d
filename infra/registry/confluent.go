package registry

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/goccy/go-json"

	"sluice/coerce/schema"
)

// version is a schema in Confluent's API, which Karapace and Redpanda serve too.
type version struct {
	Text       string      `json:"schema"`
	Type       schema.Type `json:"schemaType"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	RuleSet struct {
		Encoding []json.RawMessage `json:"encodingRules"`
	} `json:"ruleSet"`
}

func (v *version) take(body []byte) bool {
	*v = version{}
	return json.Unmarshal(body, v) == nil && v.Text != ""
}

func confluentQuestion(what string, take func([]byte) bool, query url.Values, path ...string) question {
	return question{
		what: what, take: take,
		address: func(base *url.URL) *url.URL {
			address := base.JoinPath(path...)
			address.RawQuery = query.Encode()
			return address
		},
		// No such subject, version or schema. A bare 404 is a wrong path, or a proxy's.
		denies: func(body []byte) bool {
			var e struct {
				Code int `json:"error_code"`
			}
			return json.Unmarshal(body, &e) == nil && e.Code >= 40401 && e.Code <= 40403
		},
	}
}

func (c *Client) fromConfluent(ctx context.Context, ref schema.Ref) (document, error) {
	var v version
	ask := c.byNumber
	if ref.ID.IsGUID {
		ask = c.byGUID
	}
	if err := ask(ctx, ref, &v); err != nil {
		return document{}, err
	}
	if len(v.RuleSet.Encoding) > 0 {
		return document{}, schema.Unusable("schema %s has encoding rules, such as payload encryption, which sluice does not apply", ref.ID)
	}
	return c.linked(ctx, ref.ID, v), nil
}

// byNumber names the subject, as Confluent's deserializers do: each context has its
// own ids, and the subject says which is meant. A producer need not name subjects
// after topics, so the id is then asked for alone.
func (c *Client) byNumber(ctx context.Context, ref schema.Ref, v *version) error {
	if ref.ID.Number > math.MaxInt32 {
		return schema.Unusable("no registry has a schema %s, since ids end at %d; the message only starts as the registry's prefix does", ref.ID, math.MaxInt32)
	}
	ask := func(query url.Values) (int, error) {
		return c.ask(ctx, confluentQuestion("schema "+ref.ID.String(), v.take, query, "schemas", "ids", ref.ID.String()))
	}
	if ref.Subject() != "" {
		code, err := ask(url.Values{"subject": {ref.Subject()}})
		if code != http.StatusForbidden && !isA[*denial](err) {
			return err
		}
	}
	_, err := ask(nil)
	if isA[*denial](err) && c.lacksRight(ctx, ref.Subject()) {
		return wrong("the registry says that it has no schema %s, but these credentials may not read the subject %q, and Karapace "+
			"denies what it may not show; grant them the right to read it", ref.ID, ref.Subject())
	}
	return err
}

// lacksRight says that credentials which have read no schema yet are refused the
// topic's subject, or are shown no subject at all.
func (c *Client) lacksRight(ctx context.Context, subject string) bool {
	anonymous := c.config.Username == "" && c.tokens == nil && !slices.ContainsFunc(c.bases, func(u *url.URL) bool { return u.User != nil })
	if anonymous || subject == "" || c.proven.Load() {
		return false
	}
	var list []json.RawMessage
	take := func(body []byte) bool { return json.Unmarshal(body, &list) == nil }
	code, err := c.ask(ctx, confluentQuestion(subject, take, nil, "subjects", url.PathEscape(subject), "versions"))
	if !isA[*denial](err) {
		return code == http.StatusForbidden
	}
	_, err = c.ask(ctx, confluentQuestion("the subjects", take, nil, "subjects"))
	return err == nil && len(list) == 0
}

// byGUID tells a registry that has no GUIDs from a proxy's page for one that is
// down. Both give a bare 404, but only the first answers for a number meanwhile.
func (c *Client) byGUID(ctx context.Context, ref schema.Ref, v *version) error {
	q := confluentQuestion("schema "+ref.ID.String(), v.take, nil, "schemas", "guids", ref.ID.String())
	bare := func(code int, err error) bool { return code == http.StatusNotFound && !isA[*denial](err) }
	code, err := c.ask(ctx, q)
	if !bare(code, err) {
		return err
	}
	_, err = c.ask(ctx, confluentQuestion("a schema", new(version).take, nil, "schemas", "ids", strconv.Itoa(math.MaxInt32)))
	if err != nil && !isA[*denial](err) {
		return err
	}
	// The registry may have come back between the two.
	code, err = c.ask(ctx, q)
	if bare(code, err) {
		return &denial{what: q.what + ", or any other by its GUID", forGood: true}
	}
	return err
}

func (c *Client) linked(ctx context.Context, id schema.ID, v version) document {
	d := document{text: v.Text, language: v.Type}
	for _, r := range v.References {
		d.references = append(d.references, link{r.Name, func() (document, error) {
			var next version
			what := fmt.Sprintf("version %d of subject %q, which schema %s refers to", r.Version, r.Subject, id)
			// Old messages go on needing a version after it is deleted.
			_, err := c.ask(ctx, confluentQuestion(what, next.take, url.Values{"deleted": {"true"}},
				"subjects", url.PathEscape(r.Subject), "versions", strconv.Itoa(r.Version)))
			return c.linked(ctx, id, next), err
		}})
	}
	return d
}
