package coerce

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// envelopeOf has one of many schemas, which read the same payload in different ways.
func envelopeOf(schema int, payload string) string {
	row := fmt.Sprintf(`{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}},`+
		`{"field":"s","type":"string","default":"tab\t%d"},{"field":"new%d","type":"int32","optional":true}`, schema%3, schema, schema%2)
	return `{"schema":{"type":"struct","fields":[` + row + `,{"field":"after","type":"struct","fields":[` + row + `]}]},"payload":` + payload + `}`
}

// A quoted message's text is in the arena, where reading a payload's escapes writes.
func TestQuotedEnvelopesOfAKnownSchemaAreLoaded(t *testing.T) {
	one := envelopeOf(0, `{"s":"a\nb"}`)
	builder := newTestBuilder(t, Options{Envelope: ConnectEnvelope}, columnsOf("s String"))
	require.NoError(t, builder.Add(recordsOf(one, strconv.Quote(one+"\n"+one))))
	require.Empty(t, builder.Result().Rejects)
	require.Equal(t, 3, builder.Rows())
}

func anyEnvelope(t *testing.T, r *rand.Rand, options Options, schemas int) Record {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	one := func() string {
		payload := fmt.Sprintf(`{"n":%d,"e":%q,"d":%q,"s":"%s","new%d":1,"in":[{"n":2},{}]}`,
			r.IntN(270), pick("a", "b"), pick("Bhs=", "AQ==", "AQ==", "?"), pick("", `x\"y`, `\ud83c`, "é"), r.IntN(2))
		if options.Envelope == DebeziumEnvelope {
			payload = fmt.Sprintf(`{"op":%q,"before":%s,"after":%[2]s}`, pick("c", "u", "d", "t"), payload)
		}
		if r.IntN(4) == 0 {
			deep := MaxDepth - 3 + r.IntN(3)
			payload = pick("null", "", "7", " "+payload+"\n", strconv.Quote(payload), payload+`,"more":1`, payload+`,"payload":{}`,
				`{"n":1,"x":`+strings.Repeat("[", deep)+strings.Repeat("]", deep)+"}")
		}
		return envelopeOf(r.IntN(schemas), payload)
	}
	text := one()
	if r.IntN(3) == 0 {
		text = pick(text+"\n"+one(), "["+text+","+one()+"]", text+" ", " "+text, text+"x", text+"\x00", text[:r.IntN(len(text))])
	}
	if r.IntN(3) == 0 {
		text = pick(strconv.Quote(text), strconv.Quote(text)+one(), "\ufeff"+text)
	}
	record := Record{Topic: "t", Key: []byte(envelopeOf(r.IntN(schemas), `{"n":1}`)), Value: []byte(text)}
	if r.IntN(20) == 0 {
		record.Value = nil
	} else if options.Decompress == Gzip {
		record.Value = gzipped(t, record.Value)
	}
	return record
}

func TestKnownSchemasChangeNoResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 0))
		options := Options{Envelope: []Envelope{ConnectEnvelope, DebeziumEnvelope}[seed%2], NewColumns: r.IntN(2) == 0}
		if r.IntN(3) == 0 {
			options.Match = ByColumn{"e": "a"}
		}
		if r.IntN(3) == 0 {
			options.Explode = "in"
		}
		if r.IntN(3) == 0 {
			options.Tombstones = KeepTombstones
		}
		if r.IntN(6) == 0 {
			options.Decompress = Gzip
		}
		columns := columnsOf("n UInt8", "e String", "s* String", "d Nullable(Decimal(9, 2))", "_row UInt32")
		with, without := newTestBuilder(t, options, columns), newTestBuilder(t, options, columns)
		without.main.plan.remembers = false
		// The second batch has enough for helpers, and more schemas than there is room for.
		for _, batch := range []struct{ records, schemas int }{{50, 3}, {600, 1000}, {50, 3}} {
			records := make([]Record, batch.records)
			for i := range records {
				records[i] = anyEnvelope(t, r, options, batch.schemas)
				records[i].Offset = int64(i)
			}
			for _, builder := range []*Builder{with, without} {
				builder.Reset()
				require.NoError(t, builder.Add(records))
			}
			require.NotZero(t, with.Rows(), "seed %d", seed)
			require.NotEmpty(t, with.main.connect.known.all, "seed %d", seed)
			require.LessOrEqual(t, with.main.connect.known.size, maxKnownBytes, "seed %d", seed)
			require.Equal(t, outcomeOf(without.Result()), outcomeOf(with.Result()), "seed %d", seed)
		}
	}
}

func TestAKnownSchemaCountsTowardsTheLimitOfValues(t *testing.T) {
	const most = 1 << 20
	builder := newTestBuilder(t, Options{Envelope: ConnectEnvelope}, columnsOf("n UInt8"))
	// The envelope, the schema and its two members, the payload and its two.
	const others = 7
	var messages []string
	for _, elements := range []int{1, most - others, most - others + 1} {
		messages = append(messages, `{"schema":{"a":1,"b":2},"payload":{"n":1,"x":[`+strings.Repeat("0,", elements-1)+`0]}}`)
	}
	require.NoError(t, builder.Add(recordsOf(messages...)))
	require.Equal(t, 2, builder.Rows())
	require.Equal(t, OverLimit, builder.Result().Rejects[0].Cause)
}
