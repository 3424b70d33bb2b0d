package login

import (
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
