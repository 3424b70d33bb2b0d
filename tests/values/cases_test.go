package values_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
	Messages, Keys []*string
	Headers        [][][2]*string
	Select         string

	// Rows is SELECT … ORDER BY n as TSV, and Table the same with " | " for a tab
	// and no escapes.
	Rows  string `yaml:"expect_tsv"`
	Table string `yaml:"expect"`
	// Rejects has the start of "cause column: reason" for each reject, where Rejected
	// has only their number.
	Rejected int            `yaml:"expect_rejected"`
	Rejects  []string       `yaml:"rejects"`
	Changed  map[string]int `yaml:"changed"`
	Unknown  *int
	Empty    *int
	// Refused has parts of the error, where the settings or the table are wrong.
	Refused []string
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
		r := coerce.Record{Topic: "events", Partition: 300, Offset: 1000 + int64(i), Value: bytesOf(message), TimestampMs: -1}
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
	if c.Empty != nil {
		require.Equal(t, *c.Empty, result.Empty, "empty messages")
	}
}

// The server has limits of its own on the types that it infers.
func TestTheDeepestValuesAreStored(t *testing.T) {
	t.Parallel()
	var messages []*string
	for n, level := range [][2]string{{"[", "]"}, {`{"a":`, "}"}, {`[{"a":`, "}]"}, {"[1,", "]"}} {
		levels := (coerce.MaxDepth - 2) / len(level[1])
		deep := `{"k":` + strings.Repeat(level[0], levels) + "7" + strings.Repeat(level[1], levels) + "}"
		messages = append(messages, new(fmt.Sprintf(`{"n":%d,"j":%s,"d":%s}`, n, deep, deep[5:len(deep)-1])))
	}
	require.NoError(t, testCase{
		Columns: "n UInt8, j JSON, d Dynamic", Messages: messages,
		Select: "n, countSubstrings(toJSONString(j), '7'), countSubstrings(toJSONString(d), '7')", Rows: "0\t1\t1\n1\t1\t1\n2\t1\t1\n3\t1\t1\n",
	}.run(t))
}
