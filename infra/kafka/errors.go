package kafka

import (
	"errors"
	"fmt"
	"strings"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
)

func away(err error) error { return &handler.AwayError{Service: "kafka", Err: err} }

func misconfigured(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// failure returns a result's error, which the driver gives by value, or nil.
func failure(err rd.Error) error {
	if err.Code() == rd.ErrNoError {
		return nil
	}
	return err
}

// codeOf returns the driver's code for an error, or ErrNoError where it has none.
func codeOf(err error) rd.ErrorCode {
	cause, _ := errors.AsType[rd.Error](err)
	return cause.Code()
}

func isConnectionFailure(code rd.ErrorCode) bool {
	return code == rd.ErrTransport || code == rd.ErrResolve || code == rd.ErrSsl || code == rd.ErrAuthentication
}

// explainSettings gives a next step to librdkafka's refusal to start.
func explainSettings(text string) error {
	if strings.Contains(text, "ssl.key.pem") {
		return misconfigured("the client's key cannot be used: check SLUICE_KAFKA_TLS_KEY_PASSWORD. librdkafka says: %s", text)
	}
	return misconfigured("librdkafka refuses the Kafka settings, among which are the SLUICE_RDKAFKA_ ones: %s", text)
}

// certificateRefused is in OpenSSL's text for any fault of the broker's certificate.
const certificateRefused = "certificate verify failed"

// explainConnection gives a type and a likely cause to a failure to connect.
// librdkafka has one code for a refusal and for a connection that broke during
// the handshake, so only its text can tell them apart. proven says that the
// settings have worked before.
func explainConnection(code rd.ErrorCode, text string, proven bool) error {
	has := func(parts ...string) bool { return matchesAny(strings.Contains, text, parts...) }
	var cause string
	switch {
	case has(certificateRefused):
		cause = "the broker's certificate was not accepted: it may be signed by an authority that SLUICE_KAFKA_TLS_CA lacks, expired, or made out to another host name"
	case has("alert bad certificate", "alert certificate", "alert unknown ca", "alert unsupported certificate"):
		cause = "the broker refused the client's certificate, which may be missing, expired, or signed by an authority that it does not trust: check SLUICE_KAFKA_TLS_CERT or SLUICE_KAFKA_TLS_KEYSTORE"
	case code != rd.ErrAuthentication:
	case has("Unsupported SASL mechanism"):
		cause = "the broker does not offer this way to log in: check SLUICE_KAFKA_SASL_MECHANISM"
	case has("Request not valid in current SASL state") && proven:
		// A broker also says this to a second login within one second.
	case has("Request not valid in current SASL state"):
		cause = "this port takes no login: unset SLUICE_KAFKA_SASL_MECHANISM, or use the broker's SASL port"
	case has("Local: ", "Disconnected", "Failed to acquire SASL OAUTHBEARER token", "no token available", "Cannot contact any KDC"):
	case has("GSSAPI"):
		cause = "Kerberos could not log in to the broker: check SLUICE_KAFKA_KERBEROS_SERVICE, and that the broker's host name is the one in its principal"
	default:
		cause = "the broker refused the login: check SLUICE_KAFKA_USERNAME and SLUICE_KAFKA_PASSWORD, or what the OAuth client or AWS identity is allowed"
	}
	if cause == "" {
		return away(errors.New(text))
	}
	return misconfigured("%s. librdkafka says: %s", cause, text)
}

// explainReply gives a type and a next step to a broker's error. What is not
// known to be lasting counts as an outage: a retry is always safe.
func explainReply(cause rd.Error, text string) error {
	var next string
	switch cause.Code() {
	case rd.ErrTopicAuthorizationFailed:
		next = "Kafka's ACLs must allow this user Read and Describe on the topic"
	case rd.ErrGroupAuthorizationFailed:
		next = "Kafka's ACLs must allow this user Read on the group; SLUICE_KAFKA_GROUP can name another"
	case rd.ErrClusterAuthorizationFailed:
		next = "Kafka's ACLs do not allow this user to do that"
	case rd.ErrTopicException:
		next = "That is not a legal name for a topic: check SLUICE_TOPICS"
	case rd.ErrInvalidGroupID:
		next = "Check SLUICE_KAFKA_GROUP"
	case rd.ErrInvalidSessionTimeout:
		next = "Set SLUICE_RDKAFKA_SESSION_TIMEOUT_MS within the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"
	case rd.ErrInconsistentGroupProtocol, rd.ErrUnsupportedAssignor:
		next = "The group has members of another kind: give sluice a group of its own with SLUICE_KAFKA_GROUP"
	case rd.ErrGroupMaxSizeReached:
		next = "Run fewer workers, or raise the broker's group.max.size"
	case rd.ErrFencedInstanceID, rd.ErrUnreleasedInstanceID:
		next = "Each worker needs its own SLUICE_RDKAFKA_GROUP_INSTANCE_ID"
	case rd.ErrUnsupportedVersion, rd.ErrUnsupportedFeature:
		next = "sluice needs Kafka 2.2 or later, and 4.0 for group.protocol=consumer"
	case rd.ErrInvalidArg, rd.ErrOffsetMetadataTooLarge:
		return errors.New(text)
	default:
		if cause.IsFatal() {
			return errors.New(text)
		}
		return away(errors.New(text))
	}
	return misconfigured("%s. %s", strings.TrimSuffix(text, "."), next)
}
