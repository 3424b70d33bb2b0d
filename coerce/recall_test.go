package coerce_test

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	jsonformat "sluice/coerce/json"
)

var copyColumns = []coerce.Column{
	{Name: "id", Type: "UInt8", Role: coerce.KeyRole, Rules: coerce.CurrentRules},
	{Name: "body", Type: "String", Rules: coerce.CurrentRules},
	{Name: "_version", Type: "UInt256", Role: coerce.VersionRole, Rules: coerce.CurrentRules},
	{Name: "_deleted", Type: "UInt8", Rules: coerce.CurrentRules},
}

// sourceLog writes what PostgreSQL's connector would for random changes of a few keys. Now
// and then it adds partitions, or sends the last events again.
type sourceLog struct {
	*rand.Rand
	rows       map[byte]string
	events     []coerce.Record
	partitions [][]coerce.Record
	// commit and lsn are the sequence, and clock is the time of sending.
	commit, lsn, clock int64
}

func (s *sourceLog) event(op string, id byte, body string, headers ...coerce.Header) {
	side := map[bool]string{true: "before", false: "after"}[op == "d"]
	r := coerce.Record{Key: []byte{id}, Headers: headers, Value: fmt.Appendf(nil,
		`{"op":%q,%q:{"id":%d,"body":%q},"source":{"connector":"postgresql","sequence":"[\"%d\",\"%d\"]"}`, op, side, id, body, s.commit, s.lsn)}
	s.events = append(s.events, r)
	s.send(r)
}

func (s *sourceLog) send(r coerce.Record) {
	s.clock++
	r.Partition = int32(int(r.Key[0]) % len(s.partitions))
	r.Offset, r.TimestampMs = int64(len(s.partitions[r.Partition])), s.clock
	r.Value = fmt.Appendf(slices.Clone(r.Value), `,"ts_ms":%d}`, s.clock)
	s.partitions[r.Partition] = append(s.partitions[r.Partition], r)
}

func (s *sourceLog) change() {
	const keys, unchanged = 6, "__debezium_unavailable_value"
	if s.lsn += 10; s.IntN(3) == 0 {
		// Another transaction may have ended after this one's first changes.
		s.commit = max(s.commit, s.lsn+int64(s.IntN(2)*25-5))
	}
	id, other, body := byte(s.IntN(keys)), byte(s.IntN(keys)), fmt.Sprint("value ", s.lsn)
	old, exists := s.rows[id]
	switch kind := s.IntN(10); {
	case !exists || kind < 2:
		s.rows[id] = body
		s.event(map[bool]string{true: "u", false: "c"}[exists], id, body)
	case kind < 3:
		delete(s.rows, id)
		s.event("d", id, "")
	case kind < 7 && s.rows[other] == "":
		delete(s.rows, id)
		s.rows[other] = old
		s.event("d", id, "", coerce.Header{Key: []byte("__debezium.newkey"), Value: fmt.Appendf(nil, `{"id":%d}`, other)})
		s.event("c", other, unchanged, coerce.Header{Key: []byte("__debezium.oldkey"), Value: fmt.Appendf(nil, `{"id":%d}`, id)})
	default:
		s.event("u", id, unchanged)
	}
}

type copiedRow struct {
	body      string
	version   *big.Int
	deleted   bool
	partition int32
}

// copyTable is a ReplacingMergeTree. It holds each key's rows in the order of their parts.
type copyTable map[byte][]copiedRow

// merged is the row that replaces some others.
func merged(rows []copiedRow) (last copiedRow) {
	for _, row := range rows {
		if last.version == nil || last.version.Cmp(row.version) <= 0 {
			last = row
		}
	}
	return last
}

// insert adds a part, and merges it with some of those before.
func (table copyTable) insert(t *testing.T, block *coerce.Block, random *rand.Rand) {
	part := copyTable{}
	for row := range block.Rows() {
		cell := func(name string) []byte {
			cells, err := block.Cells(name)
			require.NoError(t, err)
			native, _ := cells.At(row)
			return slices.Clone(native)
		}
		version := cell("_version")
		slices.Reverse(version)
		next := copiedRow{string(cell("body")), new(big.Int).SetBytes(version), cell("_deleted")[0] == 1, block.Origin(row).Partition}
		part[cell("id")[0]] = append(part[cell("id")[0]], next)
	}
	for _, id := range slices.Sorted(maps.Keys(part)) {
		kept := random.IntN(len(table[id]) + 1)
		table[id] = append(table[id][:kept], merged(append(table[id][kept:], part[id]...)))
	}
}

func (table copyTable) answer(recall *coerce.Recall) {
	lookup := recall.Lookup()
	for key, id := range slices.Concat(lookup.Keys[0].Data...) {
		for _, row := range table[id] {
			stored := coerce.StoredRow{Key: key, Partition: row.partition}
			for _, name := range lookup.Columns {
				stored.Values = append(stored.Values, new(map[string]string{"body": row.body, "_version": row.version.String(), "_deleted": fmt.Sprint(row.deleted)}[name]))
			}
			recall.Remember(stored)
		}
	}
}

// history makes 40 changes. For an even seed, partitions are added midway, at the time that it returns.
func history(seed uint64) (s *sourceLog, addedMs int64) {
	grows, addedMs := seed%2 == 0, int64(math.MaxInt64)
	s = &sourceLog{Rand: rand.New(rand.NewPCG(seed, 0)), rows: map[byte]string{}, partitions: make([][]coerce.Record, 2), commit: 1}
	for i := range 40 {
		if s.change(); i == 20 && grows {
			s.partitions, addedMs = append(s.partitions, nil, nil, nil), s.clock
		} else if s.IntN(15) == 0 {
			// A connector starts again between two changes, and not inside one of a key.
			from := s.IntN(len(s.events))
			if from > 0 && s.events[from-1].MovesKey() {
				from--
			}
			for _, r := range s.events[from:] {
				s.send(r)
			}
		}
	}
	return s, addedMs
}

// Where partitions are added, a key's new one can overtake its old one, and must not replace a
// value that a change of key still needs.
func TestLargeValuesSurviveAnyOrderOfLoading(t *testing.T) {
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{Envelope: coerce.DebeziumEnvelope})
	require.NoError(t, err)
	decode := func(records []coerce.Record) coerce.Result {
		builder, err := codec.NewBuilder(copyColumns)
		require.NoError(t, err)
		require.NoError(t, builder.Add(records))
		return builder.Result()
	}
	const runs = 400
	for seed := range uint64(runs) {
		s, addedMs := history(seed)
		table, left := copyTable{}, s.partitions
		for len(slices.Concat(left...)) > 0 {
			p := s.IntN(len(left))
			size := min(1+s.IntN(6), len(left[p]))
			batch := left[p][:size]
			left[p] = left[p][size:]
			// Some batches are sent twice.
			for range 1 + s.IntN(4)/3 {
				result := decode(batch)
				recall := result.Recall()
				if newestMs, _ := result.MayOvertake(); newestMs > addedMs && slices.ContainsFunc(slices.Concat(left...), func(r coerce.Record) bool { return r.TimestampMs <= addedMs }) {
					recall = result.RecallOvertaking(addedMs)
				}
				if recall != nil {
					table.answer(recall)
					if untilMs, needed := recall.Elsewhere(); needed {
						ahead := decode(slices.DeleteFunc(slices.Concat(left...), func(r coerce.Record) bool { return r.TimestampMs > untilMs })).Block
						recall.Trace(ahead)
						recall.Learn(ahead)
						table.answer(recall)
					}
					result = recall.Complete()
				}
				require.Empty(t, result.Rejects, "seed %d", seed)
				table.insert(t, result.Block, s.Rand)
			}
		}
		copied := map[byte]string{}
		for id, rows := range table {
			if row := merged(rows); !row.deleted {
				copied[id] = row.body
			}
		}
		require.Equal(t, s.rows, copied, "seed %d", seed)
	}
}

func decodeChanges(t *testing.T, columns []coerce.Column, records ...coerce.Record) coerce.Result {
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{Envelope: coerce.DebeziumEnvelope})
	require.NoError(t, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(t, err)
	require.NoError(t, builder.Add(records))
	return builder.Result()
}

func TestADeleteNeedsOnlyItsKey(t *testing.T) {
	columns := append(slices.Clone(copyColumns), coerce.Column{Name: "days", Type: "Array(Date32)", Rules: coerce.CurrentRules})
	result := decodeChanges(t, columns,
		coerce.Record{Offset: 0, Value: []byte(`{"op":"u","after":{"id":1,"days":["9999-12-31"]}}`)},
		coerce.Record{Offset: 1, Value: []byte(`{"op":"d","before":{"id":1,"body":null,"days":["2031-02-03","9999-12-31"]}}`)},
		coerce.Record{Offset: 2, Value: []byte(`{"op":"d","before":{"id":300}}`)},
	)
	require.Equal(t, 1, result.Block.Rows())
	require.EqualValues(t, 1, result.Block.Origin(0).Offset)
	require.Len(t, result.Rejects, 2)
	require.Equal(t, map[string]int{"days": 1}, result.Changed)
	require.Empty(t, result.Losses)
}

// The headers have no schema, and spell the key as the connector holds it.
func TestALargeValueFollowsAKeyOfAnyScale(t *testing.T) {
	const row = `"type":"struct","fields":[{"field":"id","type":"struct","name":"io.debezium.data.VariableScaleDecimal",` +
		`"fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]}]`
	const one, two = `"id":{"scale":0,"value":"AQ=="}`, `"id":{"scale":0,"value":"Ag=="}`
	event := func(op, side, fields string, lsn int, headers ...coerce.Header) coerce.Record {
		return coerce.Record{Headers: headers, Value: fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":"before",%s},{"field":"after",%[1]s}]},`+
			`"payload":{"op":%q,%q:{%s},"source":{"connector":"postgresql","lsn":%d},"ts_ms":%[5]d}}`, row, op, side, fields, lsn)}
	}
	result := decodeChanges(t, copyColumns,
		event("c", "after", one+`,"body":"large"`, 10),
		event("d", "before", one, 20, coerce.Header{Key: []byte("__debezium.newkey"), Value: []byte("{" + two + "}")}),
		event("c", "after", two+`,"body":"__debezium_unavailable_value"`, 20, coerce.Header{Key: []byte("__debezium.oldkey"), Value: []byte("{" + one + "}")}),
	).Recall().Complete()
	require.Empty(t, result.Rejects)
	table := copyTable{}
	table.insert(t, result.Block, rand.New(rand.NewPCG(1, 1)))
	require.Equal(t, "large", merged(table[2]).body)
}

func TestADocumentsTypesLeaveRoomForOtherValues(t *testing.T) {
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{Envelope: coerce.DebeziumEnvelope})
	require.NoError(t, err)
	columns, err := codec.Propose([]coerce.Record{{Value: fmt.Appendf(nil, `{"op":"c","source":{"connector":"mongodb"},"after":%q}`,
		`{"_id":"2031-02-03","tags":["2031-02-03"],"at":{"$date":"2031-02-03T00:00:00Z"},"price":{"$numberDecimal":"1.5"}}`)}})
	require.NoError(t, err)
	require.Equal(t, []coerce.Column{
		{Name: "_id", Type: "String"}, {Name: "tags", Type: "Array(Nullable(String))"},
		{Name: "at", Type: "Nullable(DateTime64(6))"}, {Name: "price", Type: "Nullable(Decimal(76, 38))"},
	}, columns)
}

// Whatever an event says, its proposal can be filled, and its row completed or rejected.
func FuzzChangeEvents(f *testing.F) {
	f.Add(`{"op":"u","after":{"id":1,"body":"__debezium_unavailable_value","t":9223372036825200000},"source":{"connector":"postgresql","sequence":"[null,\"7\"]"},"ts_ns":1}`, `{"id":1}`)
	f.Add(`{"op":"d","before":{"id":1,"t":"0000-00-00"},"source":{"connector":"postgresql","lsn":9}}`, `{"schema":{"type":"struct"},"payload":{"id":2}}`)
	f.Add(`{"op":"c","after":{"id":1,"t":202001011230},"source":{"connector":"mysql","file":"b.000002","pos":4}}`, `{"id":1}`)
	f.Add(`{"op":"d","source":{"connector":"mongodb","ord":2,"ts_ms":5000}}`, `{"id":"{\"$oid\":\"ab\"}"}`)
	f.Add(`{"op":"c","after":"{\"id\":{\"$numberLong\":\"1\"},\"t\":{\"$date\":{\"$numberLong\":\"-1\"}},\"body\":{\"$binary\":\"aGk=\",\"$type\":\"04\"},`+
		`\"d\":{\"$numberDecimal\":\"1.50\"}}","source":{"connector":"mongodb"}}`, `{"id":"1"}`)
	f.Add(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int8"},{"field":"t","type":"int64",`+
		`"name":"io.debezium.time.MicroTimestamp","default":5},{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","default":"AQ==",`+
		`"parameters":{"scale":"2","connect.decimal.precision":"9"}},{"field":"m","type":"map","values":{"type":"array","items":{"type":"bytes",`+
		`"name":"io.debezium.data.Bits","parameters":{"length":"9"}}}}]}]},"payload":{"op":"r","after":{"id":1,"t":1,"d":"AQ==","m":{"a":["AQ=="]}}}}`, `{"id":1}`)
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{Envelope: coerce.DebeziumEnvelope})
	require.NoError(f, err)
	columns := append(slices.Clone(copyColumns), coerce.Column{Name: "t", Type: "Nullable(DateTime64(6, 'Asia/Tokyo'))"})
	f.Fuzz(func(t *testing.T, event, key string) {
		record := coerce.Record{Key: []byte(key), Value: []byte(event), Headers: []coerce.Header{{Key: []byte("__debezium.newkey"), Value: []byte(key)}}}
		proposed, err := codec.Propose([]coerce.Record{record})
		require.NoError(t, err)
		_, err = codec.NewBuilder(proposed)
		require.NoError(t, err)
		builder, err := codec.NewBuilder(columns)
		require.NoError(t, err)
		require.NoError(t, builder.Add([]coerce.Record{record}))
		result := builder.Result()
		if recall := result.Recall(); recall != nil {
			result = recall.Complete()
		}
		require.Equal(t, 1, min(result.Block.Rows(), 1)+len(result.Rejects)+result.Empty)
		require.Nil(t, result.Recall())
	})
}
