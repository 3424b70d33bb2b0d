package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing/iotest"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	chproto "github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// revision is the last of the protocol in which a block on the wire is plain Native, after its info.
const revision = 54451

// front speaks the native protocol and HTTP for an engine. It records each statement, with its
// settings and its block, and has the engine run it. It runs one at a time, and keeps no insert open.
type front struct {
	dir string

	mu     sync.Mutex
	engine *testbed.Engine
	record io.Writer
	// statements and blocks count what came over the native protocol.
	statements, blocks int
}

// statement is one as a client sent it.
type statement struct {
	database, sql string
	settings      []proto.Setting
	block         []byte
}

var (
	inputCall   = regexp.MustCompile(`\binput\('`)
	firstColumn = regexp.MustCompile("(?s)^(?:.*?\\binput\\('|INSERT INTO `.*?` \\()`(.*?)`")
	typeSetting = regexp.MustCompile(`, allow_suspicious_\w+ = 1`)
	errorCode   = regexp.MustCompile(`(?s)Code: (\d+)\. (?:DB::Exception: )?(.*)`)
)

func (st statement) awaitsBlock() bool {
	return strings.HasPrefix(st.sql, "INSERT") && (strings.HasSuffix(st.sql, " VALUES") || strings.HasSuffix(st.sql, " FORMAT Native"))
}

// reading is the statement, with a file in place of the block that comes over the wire.
func (st statement) reading(path string) string {
	file := "file(" + clickhouse.Literal(path) + ", 'Native'"
	switch {
	case st.block == nil:
		return st.sql
	case !st.awaitsBlock():
		return strings.ReplaceAll(st.sql, "FROM sluice_block", "FROM "+file+")")
	case strings.HasSuffix(st.sql, " VALUES"):
		return strings.TrimSuffix(st.sql, "VALUES") + "SELECT * FROM " + file + ")"
	}
	return inputCall.ReplaceAllLiteralString(strings.TrimSuffix(st.sql, " FORMAT Native"), file+", '")
}

// run returns a statement's output, and what it added to the events by which an insert is judged.
func (f *front) run(st statement, format string) (output []byte, events map[string]int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The engine keeps what it has inferred of a file by its name.
	path := filepath.Join(f.dir, fmt.Sprint(f.statements, ".native"))
	if format == "Native" {
		f.statements++
		defer func() {
			fmt.Fprintf(f.record, "%s\n-- settings: %v\n-- block: %d bytes; error: %v\n\n", st.sql, st.settings, len(st.block), err)
		}()
	}
	if st.block != nil {
		f.blocks++
		err = os.WriteFile(path, st.block, 0o600)
		defer func() { _ = os.Remove(path) }()
	}
	var set, reset []string
	for _, s := range st.settings {
		set, reset = append(set, s.Key+" = "+clickhouse.Literal(strings.Trim(s.Value, "'"))), append(reset, s.Key+" = DEFAULT")
	}
	do := func(sql, format string) {
		if err == nil {
			output, err = f.engine.Run(sql, format)
		}
	}
	do("USE "+clickhouse.Ident(st.database), "CSV")
	if st.awaitsBlock() {
		before := f.events()
		defer func() {
			events = f.events()
			for name := range events {
				events[name] -= before[name]
			}
		}()
	}
	if len(set) > 0 {
		do("SET "+strings.Join(set, ", "), "CSV")
	}
	if err == nil && len(set) > 0 {
		defer func() { _, _ = f.engine.Run("SET "+strings.Join(reset, ", "), "CSV") }()
	}
	// Python takes only text, and a byte that is none can only be in a literal.
	do(strings.ReplaceAll(st.reading(path), "\xff", `\xff`), format)
	return output, nil, err
}

func (f *front) events() map[string]int64 {
	output, _ := f.engine.Run("SELECT event, value FROM system.events WHERE event IN ('InsertedRows', 'MergeTreeDataWriterBlocks', 'DuplicatedInsertedBlocks')", "TSV")
	events := map[string]int64{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		events[name], _ = strconv.ParseInt(value, 10, 64)
	}
	return events
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sql, _ := io.ReadAll(r.Body)
	database := r.URL.Query().Get("database")
	if database == "" {
		database = "system"
	}
	// A test makes its tables as a person would who wants these types.
	var allowed []proto.Setting
	for _, kind := range []string{"experimental_json_type", "experimental_variant_type", "experimental_dynamic_type", "suspicious_low_cardinality_types", "suspicious_variant_types"} {
		allowed = append(allowed, proto.Setting{Key: "allow_" + kind, Value: "1"})
	}
	sql = typeSetting.ReplaceAll(sql, nil)
	output, _, err := f.run(statement{database: database, sql: string(sql), settings: allowed}, "TSV")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(output)
}

// serve answers one native connection, until it fails.
func (f *front) serve(conn net.Conn) error {
	r, hello := proto.NewReader(conn), proto.ClientHello{}
	_, err := r.UVarInt()
	if err := errors.Join(err, hello.Decode(r)); err != nil {
		return err
	}
	var out proto.Buffer
	(&proto.ServerHello{Name: "ClickHouse", Major: 26, Revision: revision, Timezone: "UTC"}).EncodeAware(&out, revision)
	flush := func() error {
		_, err := conn.Write(out.Buf)
		out.Reset()
		return err
	}
	for flush() == nil {
		code, err := r.UVarInt()
		if err != nil {
			return err
		}
		if proto.ClientCode(code) == proto.ClientCodePing {
			proto.ServerCodePong.Encode(&out)
			continue
		}
		var q proto.Query
		if err := q.DecodeAware(r, revision); err != nil {
			return err
		}
		st := statement{database: hello.Database, sql: q.Body, settings: q.Settings}
		st.block, err = readBlock(r)
		if err == nil && st.awaitsBlock() {
			// The driver sends its block once it has seen the name of a column.
			startBlock(&out)
			out.PutRaw([]byte{1, 0})
			out.PutString(firstColumn.FindStringSubmatch(st.sql)[1])
			out.PutString("UInt8")
			_ = flush()
			st.block, err = readBlock(r)
		}
		if err != nil {
			return err
		}
		f.answer(&out, st)
	}
	return nil
}

func (f *front) answer(out *proto.Buffer, st statement) {
	output, events, err := f.run(st, "Native")
	if err == nil {
		err = putBlocks(out, output)
	}
	if err != nil {
		e := proto.Exception{Code: proto.ErrUnknownException, Message: err.Error()}
		if m := errorCode.FindStringSubmatch(err.Error()); m != nil {
			code, _ := strconv.Atoi(m[1])
			e.Code, e.Message = proto.Error(code), m[2]
		}
		out.Reset()
		f.putHeader(out, st)
		proto.ServerCodeException.Encode(out)
		e.EncodeAware(out, revision)
		return
	}
	for name, value := range events {
		var host, event proto.ColStr
		host.Append("")
		event.Append(name)
		proto.ServerProfileEvents.Encode(out)
		out.PutString("")
		_ = proto.Block{Columns: 6, Rows: 1}.EncodeBlock(out, revision, []proto.InputColumn{
			{Name: "host_name", Data: host}, {Name: "current_time", Data: &proto.ColDateTime{Data: []proto.DateTime{0}}},
			{Name: "thread_id", Data: proto.ColUInt64{0}}, {Name: "type", Data: proto.ColInt8{1}},
			{Name: "name", Data: event}, {Name: "value", Data: proto.ColInt64{value}},
		})
	}
	proto.ServerCodeEndOfStream.Encode(out)
}

// putHeader sends the columns of a SELECT on a block, as a server does once it has accepted the statement.
func (f *front) putHeader(out *proto.Buffer, st statement) {
	if st.block == nil || st.awaitsBlock() {
		return
	}
	st.sql = "DESCRIBE (" + st.sql + ")"
	described, _, err := f.run(st, "TSV")
	if err != nil {
		return
	}
	startBlock(out)
	out.PutUVarInt(uint64(bytes.Count(described, []byte("\n"))))
	out.PutUVarInt(0)
	for line := range strings.Lines(string(described)) {
		fields := strings.Split(line, "\t")
		out.PutString(fields[0])
		out.PutString(fields[1])
	}
}

func startBlock(out *proto.Buffer) {
	proto.ServerCodeData.Encode(out)
	out.PutString("")
	proto.BlockInfo{BucketNum: -1}.Encode(out)
}

// putBlocks makes a packet of each block of a result. They are decoded only to find where each ends.
func putBlocks(out *proto.Buffer, native []byte) error {
	startBlock(out)
	out.PutRaw([]byte{0, 0})
	rest := bytes.NewReader(native)
	for r := proto.NewReader(iotest.OneByteReader(rest)); rest.Len() > 0; {
		from := len(native) - rest.Len()
		block := chproto.Block{ServerContext: &column.ServerContext{Timezone: time.UTC}}
		if err := block.Decode(r, 0); err != nil {
			return err
		}
		startBlock(out)
		out.PutRaw(native[from : len(native)-rest.Len()])
	}
	return nil
}

// endOfData matches the packet of an empty block.
var endOfData = [][]byte{{2, 0, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0}, {2, 0, 1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0, 0, 0}}

// readBlock gives the bytes of the block that comes before an empty one, or nil. It does not decode them: that is for the engine.
func readBlock(r *proto.Reader) ([]byte, error) {
	var data []byte
	for !bytes.HasSuffix(data, endOfData[0]) && !bytes.HasSuffix(data, endOfData[1]) {
		b, err := r.ReadByte()
		if err != nil {
			return nil, err
		}
		data = append(data, b)
	}
	data = data[:len(data)-len(endOfData[0])]
	if len(data) == 0 {
		return nil, nil
	}
	// The packet's code, the table's name and the block's info come first.
	return data[2+int(data[1])+8:], nil
}
