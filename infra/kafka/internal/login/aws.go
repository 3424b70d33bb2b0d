package login

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
)

// mskHost matches the name of an MSK broker, and captures its region.
var mskHost = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com`)

func (s settings) awsRegion() string {
	named := ""
	for _, broker := range s.Brokers {
		if match := mskHost.FindStringSubmatch(broker); match != nil {
			named = match[1]
		}
	}
	return cmp.Or(s.AWSRegion, named, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
}

// awsIssuer signs tokens for MSK, which takes them through OAUTHBEARER.
func (s settings) awsIssuer() issuer {
	region, worked := s.awsRegion(), false
	sign := func(ctx context.Context) (string, int64, error) {
		switch {
		case s.AWSRoleARN != "":
			return signer.GenerateAuthTokenFromRoleWithExternalId(ctx, region, s.AWSRoleARN, "sluice", s.awsExternalID)
		case s.awsProfile != "":
			return signer.GenerateAuthTokenFromProfile(ctx, region, s.awsProfile)
		}
		return signer.GenerateAuthToken(ctx, region)
	}
	return func(ctx context.Context) (string, time.Time, error) {
		token, expiresMs, err := sign(ctx)
		switch {
		case err == nil:
			worked = true
			return token, time.UnixMilli(expiresMs), nil
		case worked:
			// The SDK's errors do not tell a missing source from one that is down. This one was there.
			return "", time.Time{}, away(fmt.Errorf("renewing the AWS credentials: %w", err))
		}
		return "", time.Time{}, misconfigured("no AWS credentials could be had for MSK: give this process a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	}
}
