package nacos

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	json "github.com/goccy/go-json"
	"github.com/sethvargo/go-retry"
)

// codeNotFound is the v3 API's code for a missing configuration, and also for one
// that is being written.
const codeNotFound = 20004

var errNotFound = errors.New("the configuration was not found")

// settled makes a call, and believes codeNotFound only when it has stood for 1.5 s.
func (c *Client) settled(ctx context.Context, op operation) (reply, error) {
	var r reply
	err := retry.Do(ctx, retry.WithMaxRetries(4, retry.NewExponential(100*time.Millisecond)), func(ctx context.Context) (err error) {
		r, err = c.call(ctx, op)
		if err == nil && !r.old && r.code() == codeNotFound {
			return retry.RetryableError(errNotFound)
		}
		return err
	})
	if errors.Is(err, errNotFound) {
		return r, ctx.Err()
	}
	return r, err
}

// Name names the configuration, for errors.
func (c *Client) Name() string { return "nacos:" + c.cfg.Group + "/" + c.cfg.DataID }

// Read returns the configuration's content.
func (c *Client) Read(ctx context.Context) ([]byte, error) {
	// To the v1 API the public namespace has no id, and "public" is another one.
	tenant := c.cfg.Namespace
	if tenant == "public" {
		tenant = ""
	}
	r, err := c.settled(ctx, operation{
		v3: request{http.MethodGet, "v3/client/cs/config", url.Values{"namespaceId": {c.cfg.Namespace}, "groupName": {c.cfg.Group}, "dataId": {c.cfg.DataID}}},
		v1: request{http.MethodGet, "v1/cs/configs", url.Values{"tenant": {tenant}, "group": {c.cfg.Group}, "dataId": {c.cfg.DataID}}},
	})
	var envelope struct {
		Data struct {
			Content          *string `json:"content"`
			EncryptedDataKey string  `json:"encryptedDataKey"`
		} `json:"data"`
	}
	switch {
	case err != nil:
		return nil, err
	case r.old && r.status == http.StatusOK:
		return r.body, nil
	case r.status == http.StatusNotFound || r.code() == codeNotFound:
		return nil, configError("Nacos has no configuration %q in group %q of namespace %q. Publish it, or check SLUICE_NACOS_DATA_ID, "+
			"SLUICE_NACOS_GROUP, SLUICE_NACOS_NAMESPACE and the path of SLUICE_NACOS_ADDR", c.cfg.DataID, c.cfg.Group, c.cfg.Namespace)
	case r.code() != 0 || json.Unmarshal(r.body, &envelope) != nil || envelope.Data.Content == nil:
		return nil, r.unexpected("give the configuration")
	case envelope.Data.EncryptedDataKey != "":
		return nil, configError("the configuration %q is encrypted by a plugin of Nacos's. Publish it as plain text: it holds no secret", c.cfg.DataID)
	}
	return []byte(*envelope.Data.Content), nil
}
