package login

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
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

// awsSession names a role's session, unless the user does. The name is part of the
// principal, which a broker lets no connection change, and the SDK would draw a new one.
const awsSession = "sluice"

// awsIssuer signs tokens for MSK, which takes them through OAUTHBEARER.
func (s settings) awsIssuer() issuer {
	region, worked := s.awsRegion(), false
	sign := func(ctx context.Context) (string, int64, error) {
		if s.AWSRoleARN != "" {
			return signer.GenerateAuthTokenFromRoleWithExternalId(ctx, region, s.AWSRoleARN, awsSession, s.awsExternalID)
		}
		cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithSharedConfigProfile(s.awsProfile),
			config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, awsSession) }),
			config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, awsSession) }))
		if err != nil {
			return "", 0, err
		}
		return signer.GenerateAuthTokenFromCredentialsProvider(ctx, region, cfg.Credentials)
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
