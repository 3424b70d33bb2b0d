package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/goccy/go-json"

	"sluice/coerce/schema"
	"sluice/infra/endpoint"
)

// glueHost matches the name of Glue, or of a VPC endpoint for it, and captures its region.
var glueHost = regexp.MustCompile(`\bglue(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)`)

// glue is what signs requests to AWS Glue. The SDK's client for the service is not
// used: it would add its hundreds of calls to the binary, for this one.
type glue struct {
	region      string
	credentials aws.CredentialsProvider
}

func (c *Client) openGlue() error {
	config, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return wrong("reading AWS's settings for Glue: %w", err)
	}
	c.glue = &glue{region: config.Region, credentials: config.Credentials}
	if match := glueHost.FindStringSubmatch(strings.Join(c.config.URLs, " ")); match != nil {
		c.glue.region = match[1]
	}
	if c.glue.region == "" {
		return wrong("SLUICE_SCHEMA_REGISTRY_KIND is glue, so set AWS_REGION, or SLUICE_SCHEMA_REGISTRY_URL to an address such as https://glue.eu-west-1.amazonaws.com")
	}
	if len(c.bases) > 0 {
		return nil
	}
	usual := "https://glue." + c.glue.region + ".amazonaws.com"
	if strings.HasPrefix(c.glue.region, "cn-") {
		usual += ".cn"
	}
	base := endpoint.HTTP(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_GLUE"), aws.ToString(config.BaseEndpoint), usual))
	if base == nil {
		return wrong("AWS_ENDPOINT_URL_GLUE, AWS_ENDPOINT_URL or AWS_REGION gives Glue no address; set SLUICE_SCHEMA_REGISTRY_URL")
	}
	c.bases = []*url.URL{base}
	return nil
}

func (c *Client) fromGlue(ctx context.Context, ref schema.Ref) (d document, err error) {
	// Looking for credentials may ask several services, and has no deadline of its own.
	limited, cancel := context.WithTimeout(ctx, c.http.Timeout)
	defer cancel()
	credentials, err := c.glue.credentials.Retrieve(limited)
	switch {
	case err != nil && (c.proven.Load() || ctx.Err() != nil):
		// The SDK's errors do not tell a missing source from one that is down. This one was there.
		return d, away("renewing the AWS credentials: %w", err)
	case err != nil:
		return d, wrong("no AWS credentials could be had for Glue: give this process a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	}
	err = c.failOver(func(base *url.URL) error {
		got, err := c.callGlue(ctx, base, credentials, ref.ID)
		if err == nil {
			d, err = c.glueAnswer(base, got, ref.ID)
		}
		return err
	})
	return d, err
}

func (c *Client) callGlue(ctx context.Context, base *url.URL, credentials aws.Credentials, id schema.ID) (reply, error) {
	body := fmt.Appendf(nil, `{"SchemaVersionId":%q}`, id)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, transportError(base, err)
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AWSGlue.GetSchemaVersion")
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", c.glue.region, c.now()); err != nil {
		return reply{}, wrong("signing a request for Glue: %w", err)
	}
	return send(c.http, request)
}

// glueAnswer goes by an error's type, since nearly all have the status 400. Its
// message is left out: one about the signature repeats the session's token.
func (c *Client) glueAnswer(base *url.URL, got reply, id schema.ID) (document, error) {
	var answer struct {
		SchemaDefinition string
		DataFormat       schema.Type
		Fault            string `json:"__type"`
	}
	_ = json.Unmarshal(got.body, &answer) // What does not parse has neither a schema nor a fault.
	if got.status == http.StatusOK && answer.SchemaDefinition != "" {
		return document{text: answer.SchemaDefinition, language: answer.DataFormat}, nil
	}
	switch fault := answer.Fault[strings.LastIndexByte(answer.Fault, '#')+1:]; fault {
	case "":
		return document{}, c.notARegistry(base, got.status)
	case "EntityNotFoundException", "InvalidInputException":
		return document{}, &denial{what: "schema " + id.String(), forGood: fault == "InvalidInputException"}
	case "ThrottlingException", "OperationTimeoutException", "InternalServiceException":
		return document{}, away("%s answered %s", shown(base), fault)
	default:
		return document{}, wrong("%s refused to give schema %s (%q); check the AWS credentials, and their right to glue:GetSchemaVersion", shown(base), id, fault)
	}
}
