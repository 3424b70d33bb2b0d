package security_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/infra/kafka"
	"sluice/tests/testbed"
)

const mskRegion = "eu-west-1"

// signedByAWSKey checks a token as MSK does: it is a presigned URL, under Signature Version 4.
func signedByAWSKey(token, id, secret string) bool {
	raw, _ := base64.RawURLEncoding.DecodeString(token)
	u, err := url.Parse(string(raw))
	if err != nil {
		return false
	}
	query := u.Query()
	signature, date := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	query.Del("X-Amz-Signature")
	query.Del("User-Agent")
	day, _, _ := strings.Cut(date, "T")
	scope := []string{day, mskRegion, "kafka-cluster", "aws4_request"}
	request := fmt.Sprintf("GET\n/\n%s\nhost:kafka.%s.amazonaws.com\n\nhost\n%x", query.Encode(), mskRegion, sha256.Sum256(nil))
	key := []byte("AWS4" + secret)
	for _, part := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"), sha256.Sum256([]byte(request)))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return signature == fmt.Sprintf("%x", key) && query.Get("Action") == "kafka-cluster:Connect" && strings.HasPrefix(query.Get("X-Amz-Credential"), id+"/")
}

// iamListener stands before kfake, and lets a connection in only with a token
// that is signed with one of its keys.
type iamListener struct {
	net.Listener
	keys map[string]string
}

func (l iamListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &iamConn{Conn: conn, keys: l.keys}, err
}

type iamConn struct {
	net.Conn
	keys     map[string]string
	admitted bool
	// passed is a request on its way to kfake.
	passed bytes.Buffer
}

var bearer = regexp.MustCompile("auth=Bearer ([^\x01]+)")

func (c *iamConn) Read(p []byte) (int, error) {
	for !c.admitted && c.passed.Len() == 0 {
		if err := c.serveLogin(); err != nil {
			return 0, err
		}
	}
	if c.passed.Len() > 0 {
		return c.passed.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *iamConn) serveLogin() error {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(c.Conn, frame); err != nil {
		return err
	}
	frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
	if _, err := io.ReadFull(c.Conn, frame[4:]); err != nil {
		return err
	}
	var reply kmsg.Response
	switch kmsg.Key(binary.BigEndian.Uint16(frame[4:])) {
	case kmsg.ApiVersions:
		c.passed.Write(frame)
		return nil
	case kmsg.SASLHandshake:
		reply = &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{"OAUTHBEARER"}}
	case kmsg.SASLAuthenticate:
		reply = &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.SaslAuthenticationFailed.Code, ErrorMessage: new("Access denied")}
		for id, secret := range c.keys {
			if token := bearer.FindSubmatch(frame); token != nil && signedByAWSKey(string(token[1]), id, secret) {
				c.admitted, reply = true, &kmsg.SASLAuthenticateResponse{}
			}
		}
	default:
		return io.EOF
	}
	reply.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))
	body := reply.AppendTo(bytes.Clone(frame[8:12]))
	_, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// isolateAWS leaves AWS's SDK nothing but static keys, and a token service on loopback.
func isolateAWS(t *testing.T, sts string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", kafkaFile(t, []byte("[loader]\naws_access_key_id=STATIC\naws_secret_access_key=static-secret\n")))
	t.Setenv("AWS_ENDPOINT_URL_STS", sts)
}

func TestKafkaMSKIAM(t *testing.T) {
	const role = "arn:aws:iam::000000000000:role/loader"
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("RoleArn") != role {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>`+
			`<SessionToken>session</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	defer sts.Close()
	isolateAWS(t, sts.URL)

	// The record is produced while the broker is open, and read once it is closed to all but the keys.
	ca, closed := testbed.NewCA(t), false
	broker := testbed.StartFakeKafka(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		if err != nil || !closed {
			return l, err
		}
		return iamListener{tls.NewListener(l, ca.ServerTLS(t)), map[string]string{"STATIC": "static-secret", "ROLE": "role-secret"}}, nil
	}))
	topic := broker.Topic(t, 1)
	topic.Send(t, `{"id":1}`)
	broker.Stop(t)
	closed = true
	broker.Start(t)

	with := func(region, role string) kafka.Config {
		return kafka.Config{Brokers: []string{broker.Addr}, TLS: kafka.TLS{CA: ca.CertFile}, SASL: kafka.SASL{Mechanism: kafka.MSKIAM, AWSRegion: region, AWSRoleARN: role}}
	}
	t.Run("no keys", func(t *testing.T) { requireKafkaRefuses(t, with(mskRegion, ""), topic, "no AWS credentials") })
	t.Run("Java's file with a profile", func(t *testing.T) {
		cfg := with(mskRegion, "")
		cfg.Mechanism, cfg.ClientProperties = "", kafkaFile(t, []byte("security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n"+
			`sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="loader";`))
		requireKafkaReads(t, cfg, topic)
	})
	t.Setenv("AWS_ACCESS_KEY_ID", "STATIC")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "static-secret")
	t.Run("static keys", func(t *testing.T) { requireKafkaReads(t, with(mskRegion, ""), topic) })
	t.Run("another region", func(t *testing.T) { requireKafkaRefuses(t, with("us-east-1", ""), topic, "Access denied") })
	t.Setenv("AWS_SECRET_ACCESS_KEY", "unknown-to-the-broker")
	t.Run("a wrong key", func(t *testing.T) { requireKafkaRefuses(t, with(mskRegion, ""), topic, "refused the login") })
	t.Run("a role", func(t *testing.T) { requireKafkaReads(t, with(mskRegion, role), topic) })
}
