package login

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheRegionIsReadFromAnMSKBrokersName(t *testing.T) {
	t.Setenv("AWS_REGION", "elsewhere-1")
	for broker, want := range map[string]string{
		"b-1.logs.ab12cd.c2.kafka.eu-west-1.amazonaws.com:9098":      "eu-west-1",
		"boot-ab12.c3.kafka-serverless.us-east-2.amazonaws.com:9098": "us-east-2",
		"kafka.example:9098": "elsewhere-1",
	} {
		require.Equal(t, want, settings{Config: Config{Brokers: []string{broker}}}.awsRegion())
	}
}

func TestAWebIdentityKeepsItsSessionNameFromTokenToToken(t *testing.T) {
	names := make(chan string, 10)
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		names <- r.FormValue("RoleSessionName")
		fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>id</AccessKeyId>`+
			`<SecretAccessKey>key</SecretAccessKey><SessionToken>token</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>`+
			`</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
	}))
	defer sts.Close()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	// The SDK reads AWS_ENDPOINT_URL only after it has chosen where credentials come from.
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_STS": sts.URL, "AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": writeFile(t, ""), "AWS_SHARED_CREDENTIALS_FILE": writeFile(t, ""),
		"AWS_ROLE_ARN": "arn:aws:iam::1:role/loader", "AWS_WEB_IDENTITY_TOKEN_FILE": writeFile(t, "a pod's token"),
	} {
		t.Setenv(name, value)
	}
	issue := settings{Config: Config{SASL: SASL{AWSRegion: "eu-west-1"}}}.awsIssuer()
	for _, chosen := range []string{"", "", "mine"} {
		t.Setenv("AWS_ROLE_SESSION_NAME", chosen)
		_, _, err := issue(t.Context())
		require.NoError(t, err)
	}
	require.Equal(t, []string{"sluice", "sluice", "mine"}, []string{<-names, <-names, <-names})
}
