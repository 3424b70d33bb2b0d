package values_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/config"
	"sluice/tests/testbed"
)

// changesNoRow lists the settings of formats and values that the fingerprint leaves out.
var changesNoRow = []string{
	// They only add columns, and an attempt records its own.
	"NEW_COLUMNS", "NEW_COLUMNS_MAX", "NEW_COLUMNS_ALLOW", "NEW_COLUMNS_DENY",
	// They say how a registry is reached, or whether it is waited for. An id stands for one schema.
	"SCHEMA_REGISTRY_URL", "SCHEMA_REGISTRY_TIMEOUT", "SCHEMA_REGISTRY_ON_UNKNOWN",
	"SCHEMA_REGISTRY_USERNAME", "SCHEMA_REGISTRY_PASSWORD", "SCHEMA_REGISTRY_TOKEN",
	"SCHEMA_REGISTRY_OAUTH_TOKEN_URL", "SCHEMA_REGISTRY_OAUTH_CLIENT_ID", "SCHEMA_REGISTRY_OAUTH_CLIENT_SECRET", "SCHEMA_REGISTRY_OAUTH_SCOPES",
	"SCHEMA_REGISTRY_LOGICAL_CLUSTER", "SCHEMA_REGISTRY_IDENTITY_POOL",
	"SCHEMA_REGISTRY_TLS_CA", "SCHEMA_REGISTRY_TLS_CERT", "SCHEMA_REGISTRY_TLS_KEY", "SCHEMA_REGISTRY_TLS_SKIP_VERIFY",
}

// A replay under another fingerprint is not taken for the same rows. So a new setting
// fails this test until it is in the fingerprint, or listed as changing no row.
func TestEverySettingThatCanChangeARowIsInTheFingerprint(t *testing.T) {
	// Opening Glue's client asks no server.
	t.Setenv("AWS_REGION", "eu-west-1")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	schema := func(typ string) string {
		file := filepath.Join(t.TempDir(), "event.avsc")
		require.NoError(t, os.WriteFile(file, []byte(typ), 0o600))
		return file
	}
	// A setting that is not here is tried with each of the values that it lists.
	samples := map[string][]string{
		"ON_BAD_VALUE": {"", "default", "reject,a=default", "reject,b=default", "default,a=reject"}, "MAX_MESSAGE_BYTES": {"", "1MiB"},
		"MATCH": {"", "a=1", "a=1|2", "b=1"}, "EXPLODE": {"", "a", "b"}, "UNMATCHED_COLUMN": {"", "a", "b"},
		"COLUMN_PATHS": {"", "a=x", "a=y"}, "COLUMN_CONSTANTS": {"", "a=x", "a=y"}, "EXCLUDE_COLUMNS": {"", "a", "a,b"},
		"TIME_ZONE": {"", "UTC", "a=UTC"}, "TIME_LAYOUT": {"", "%F", "a=%F"}, "TIME_UNIT": {"", "s", "a=s"},
		"CSV_COLUMNS": {"", "a,b", "b,a"}, "CSV_DELIMITER": {"", ";"}, "CSV_ROW_DELIMITER": {"", ";"}, "CSV_QUOTE": {"", "'", "none"},
		"CSV_ESCAPE": {"backslash", "none"}, "CSV_NULL": {"", "NULL"}, "CSV_TRIM": {"", "true"}, "CSV_SHORT_ROWS": {"", "true"},
		"CSV_ENCODING": {"", "windows-1252", "binary"}, "SCHEMA": {"", schema(`"int"`), schema(`"long"`)},
	}
	for _, setting := range config.NewCatalog() {
		if (setting.Section != "Format" && setting.Section != "Values") || slices.Contains(changesNoRow, setting.Name) {
			continue
		}
		values := samples[setting.Name]
		if values == nil {
			values = setting.OneOf
		}
		require.Greater(t, len(values), 1, "%s needs samples, or a place in changesNoRow", setting.Name)
		seen := map[string]string{}
		for _, value := range values {
			got := fingerprint(t, setting.Name, value)
			require.NotContains(t, seen, got, "%s=%s and %s", setting.Name, value, seen[got])
			seen[got] = value
		}
	}
	require.Equal(t, fingerprint(t, "ON_BAD_VALUE", "default"), fingerprint(t, "ON_BAD_VALUE", "default,a=default"))
	require.Equal(t, fingerprint(t, "ON_BAD_VALUE", "reject"), fingerprint(t, "ON_BAD_VALUE", "reject,a=halt"))
}

// A batch that the release left pending holds a hash of these.
func TestTheFingerprintsOfReleasedSettingsStay(t *testing.T) {
	t.Parallel()
	const delimited = `csv columns=[] header=auto delimiter=`
	for format, want := range map[string]string{
		"json": "json", "raw": "raw", "avro": "avro registry", "protobuf": "protobuf registry framing=none",
		"csv": delimited + `"," rows="" quote='"' doubt=false backslash=false null=["\\N"] trim=false short=false empty=reject encoding=utf-8`,
	} {
		require.Equal(t, "rules=1 format="+strconv.Quote(want), fingerprint(t, "FORMAT", format))
	}
}

// fingerprint is that of one setting, under a format that it has a say in.
func fingerprint(t *testing.T, name, value string) string {
	values := testbed.Settings{"SCHEMA_REGISTRY_URL": "http://127.0.0.1:1"}
	prefix, _, _ := strings.Cut(name, "_")
	values["FORMAT"] = map[string]string{"CSV": "csv", "PROTOBUF": "protobuf", "SCHEMA": "avro"}[prefix]
	if strings.Contains(name, "APICURIO") {
		values["SCHEMA_REGISTRY_KIND"] = "apicurio"
	}
	return openCodec(t, values.With(testbed.Settings{name: value})).Fingerprint()
}
