package values_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"sluice/coerce"
)

// testCase is a table, its messages, and the right result. The cases are
// model-written.
type testCase struct {
	ID      string
	Columns string
	Format  string
	Env     map[string]string
	// Messages has nil for a tombstone. Keys and Headers go with them by position.
	Messages []*message
	Keys     []*string
	Headers  [][][2]*string
	Select   string
	// Schemas has a registry's reply for each id.
	Schemas map[string]map[string]any

	// Rows is SELECT … ORDER BY n as TSV, and Table the same with " | " for a tab
	// and no escapes.
	Rows  string `yaml:"expect_tsv"`
	Table string `yaml:"expect"`
	// Rejects has the start of "cause column: reason" for each reject, where Rejected
	// has only their number.
	Rejected        int            `yaml:"expect_rejected"`
	Rejects         []string       `yaml:"rejects"`
	Changed         map[string]int `yaml:"changed"`
	Unknown         *int
	Empty, Filtered *int
	// Losses is by "column kind". Gaps has "column name near" and "field name near".
	Losses map[string]int
	Gaps   []string
	// Refused has parts of the error, where the settings or the table are wrong.
	Refused []string
}

// message is text, or an object whose key and value are base64 and whose headers are text.
type message struct{ coerce.Record }

func text(value string) *message { return &message{coerce.Record{Value: []byte(value)}} }

func (m *message) UnmarshalYAML(node *yaml.Node) (err error) {
	if node.Kind == yaml.ScalarNode {
		var value string
		err = node.Decode(&value)
		m.Value = []byte(value)
		return err
	}
	var parts struct {
		Key, Value *string
		Headers    yaml.Node
	}
	if err := node.Decode(&parts); err != nil {
		return err
	}
	for pair := range slices.Chunk(parts.Headers.Content, 2) {
		m.Headers = append(m.Headers, coerce.Header{Key: []byte(pair[0].Value), Value: []byte(pair[1].Value)})
	}
	if parts.Key != nil {
		m.Key, err = base64.StdEncoding.DecodeString(*parts.Key)
	}
	if parts.Value != nil && err == nil {
		m.Value, err = base64.StdEncoding.DecodeString(*parts.Value)
	}
	return err
}

// serveSchemas starts a registry, and returns its address.
func serveSchemas(t *testing.T, schemas map[string]map[string]any) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		reply, found := schemas[strings.TrimPrefix(r.URL.Path, "/schemas/ids/")]
		if !found {
			w.WriteHeader(http.StatusNotFound)
			reply = map[string]any{"error_code": 40403, "message": "Schema not found"}
		}
		assert.NoError(t, json.NewEncoder(w).Encode(reply))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func readCases(t *testing.T) (cases []testCase) {
	files, err := filepath.Glob("testdata/*.*l")
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		if strings.HasSuffix(file, ".jsonl") {
			text = []byte("- " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n- "))
		}
		var some []testCase
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		decoder.KnownFields(true)
		require.NoError(t, decoder.Decode(&some), file)
		cases = append(cases, some...)
	}
	require.NotEmpty(t, cases)
	return cases
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func (c testCase) records() (records []coerce.Record) {
	for i, message := range c.Messages {
		r := coerce.Record{Topic: "events", Partition: 300, Offset: 1000 + int64(i), TimestampMs: -1}
		if message != nil {
			r.Key, r.Value, r.Headers = message.Key, message.Value, message.Headers
		}
		if i == 0 {
			r.TimestampMs, r.TimestampType = 1900000000123, coerce.LogAppendTime
		}
		if i < len(c.Keys) {
			r.Key = bytesOf(c.Keys[i])
		}
		if i < len(c.Headers) {
			for _, h := range c.Headers[i] {
				r.Headers = append(r.Headers, coerce.Header{Key: bytesOf(h[0]), Value: bytesOf(h[1])})
			}
		}
		records = append(records, r)
	}
	return records
}

func TestCases(t *testing.T) {
	t.Parallel()
	for _, c := range readCases(t) {
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			if err := c.run(t); len(c.Refused) == 0 {
				require.NoError(t, err)
			} else {
				for _, part := range c.Refused {
					require.ErrorContains(t, err, part)
				}
			}
		})
	}
}

func (c testCase) run(t *testing.T) error {
	variables := map[string]string{"FORMAT": cmp.Or(c.Format, "json")}
	if c.Schemas != nil {
		variables["SCHEMA_REGISTRY_URL"] = serveSchemas(t, c.Schemas)
	}
	for name, value := range c.Env {
		variables[name] = value
	}
	r, err := newRig(t, c.Columns, variables)
	if err != nil {
		return err
	}
	table, result, err := r.decode(t, c.records())
	if err != nil {
		return err
	}
	c.checkCounts(t, result)
	r.insert(t, table, result.Block)
	query, want := "SELECT "+cmp.Or(c.Select, "*")+" FROM t ORDER BY n", c.Rows
	if c.Table != "" {
		query, want = query+" FORMAT TSVRaw", strings.NewReplacer(" | ", "\t", " |\n", "\t\n").Replace(c.Table)
	}
	got, err := r.db.Try(query)
	require.NoError(t, err)
	require.Equal(t, want, got)
	return nil
}

func (c testCase) checkCounts(t *testing.T, result coerce.Result) {
	var rejects []string
	for i, reject := range result.Rejects {
		text := strings.TrimSpace(string(reject.Cause)+" "+reject.Column) + ": " + reject.Reason
		if i < len(c.Rejects) && strings.HasPrefix(text, c.Rejects[i]) {
			text = c.Rejects[i]
		}
		rejects = append(rejects, text)
	}
	if c.Rejected > 0 {
		require.Len(t, rejects, c.Rejected)
	} else {
		require.Equal(t, c.Rejects, rejects)
	}
	if c.Changed != nil {
		require.Equal(t, c.Changed, result.Changed)
	}
	if c.Unknown != nil {
		require.Equal(t, *c.Unknown, result.UnknownFields, "unknown fields")
	}
	if c.Filtered != nil {
		require.Equal(t, *c.Filtered, len(result.Filtered), "filtered messages")
	}
	if c.Losses != nil {
		losses := map[string]int{}
		for _, loss := range result.Losses {
			losses[loss.Column+" "+string(loss.Kind)] = loss.Values
		}
		require.Equal(t, c.Losses, losses)
	}
	if c.Gaps != nil {
		var coverage coerce.Coverage
		coverage.Add(&result)
		gaps := []string{}
		for kind, some := range [][]coerce.Gap{coverage.Gaps().Columns, coverage.Gaps().Fields} {
			for _, gap := range some {
				gaps = append(gaps, strings.TrimSpace([]string{"column ", "field "}[kind]+gap.Name+" "+gap.Near))
			}
		}
		require.Equal(t, c.Gaps, gaps)
	}
	if c.Empty != nil {
		require.Equal(t, *c.Empty, result.Empty, "empty messages")
	}
}

// The server has limits of its own on the types that it infers.
func TestTheDeepestValuesAreStored(t *testing.T) {
	t.Parallel()
	var messages []*message
	for n, level := range [][2]string{{"[", "]"}, {`{"a":`, "}"}, {`[{"a":`, "}]"}, {"[1,", "]"}} {
		levels := (coerce.MaxDepth - 2) / len(level[1])
		deep := `{"k":` + strings.Repeat(level[0], levels) + "7" + strings.Repeat(level[1], levels) + "}"
		messages = append(messages, text(fmt.Sprintf(`{"n":%d,"j":%s,"d":%s}`, n, deep, deep[5:len(deep)-1])))
	}
	require.NoError(t, testCase{
		Columns: "n UInt8, j JSON, d Dynamic", Messages: messages,
		Select: "n, countSubstrings(toJSONString(j), '7'), countSubstrings(toJSONString(d), '7')", Rows: "0\t1\t1\n1\t1\t1\n2\t1\t1\n3\t1\t1\n",
	}.run(t))
}
