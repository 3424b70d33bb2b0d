package csv_test

import (
	"bytes"
	stdcsv "encoding/csv"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"sluice/coerce"
	"sluice/coerce/csv"
	"sluice/coerce/internal/formattest"
)

type options = csv.Options

func table(t testing.TB, tsv bool, o options, columns ...string) *formattest.Table {
	t.Helper()
	open := csv.New
	if tsv {
		open = csv.NewTSV
	}
	format, err := open(o)
	require.NoError(t, err)
	return formattest.New(t, format, coerce.Options{}, columns...)
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestRows(t *testing.T) {
	for name, c := range map[string]struct {
		tsv           bool
		options       options
		message, want string
	}{
		"one line":              {message: "1,ash,x", want: "1|ash|x"},
		"line ends":             {message: "1,a,x\r\n2,b,y\n\n3,c,z\r", want: "1|a|x; 2|b|y; 3|c|z"},
		"only line ends":        {message: "\r\n\n", want: ""},
		"quotes":                {message: `1,"a,""b""` + "\r\n" + `c",5" disk`, want: "1|a,\"b\"\r\nc|5\" disk"},
		"spaces around quotes":  {message: `1, "a,b" , c `, want: "1|a,b| c "},
		"trim":                  {options: options{Trim: true}, message: "1, a ,\" b \"", want: "1|a| b "},
		"null":                  {message: `\N,"\N",`, want: `∅|\N|`},
		"other nulls":           {options: options{Null: []string{"NULL", "empty"}}, message: `NULL,,""`, want: "∅|∅|"},
		"no null":               {options: options{Null: []string{"none"}}, message: `\N,none,`, want: `\N|none|`},
		"backslashes are text":  {message: `1,C:\new,x`, want: `1|C:\new|x`},
		"backslash escapes":     {options: options{Escape: "backslash"}, message: `a\,b,"c\"d",e\nf`, want: "a,b|c\"d|e\nf"},
		"single quotes":         {options: options{Quote: "'"}, message: `1,'it''s, so',"x"`, want: `1|it's, so|"x"`},
		"no quotes":             {options: options{Quote: "none"}, message: `"1,2",x`, want: `"1|2"|x`},
		"long delimiters":       {options: options{Delimiter: "::", RowDelimiter: ":;"}, message: "1::a:b::x\ny:;2::c::z\n", want: "1|a:b|x\ny; 2|c|z"},
		"control delimiters":    {options: options{Delimiter: `\x00`, RowDelimiter: `\x1e`}, message: "1\x00a\x00x\x1e", want: "1|a|x"},
		"space delimiter":       {options: options{Delimiter: " "}, message: `1  "a b"`, want: "1||a b"},
		"spelled LF takes CRLF": {options: options{RowDelimiter: `\n`}, message: "1,a,x\r\n", want: "1|a|x"},
		"columns":               {options: options{Columns: []string{"note", "-", "-", "id"}}, message: "x,a,b,1", want: "1|∅|x"},
		"short rows":            {options: options{ShortRows: true}, message: "1,a", want: "1|a|∅"},
		"empty rows skipped":    {options: options{EmptyRows: csv.EmptySkip}, message: "1,a,x\n,,\n,,,,", want: "1|a|x"},
		"empty rows kept":       {options: options{EmptyRows: csv.EmptyKeep}, message: ",,", want: "||"},

		"header found":        {message: "Note, ID ,name\nx,1,a", want: "1|a|x"},
		"header of some":      {message: "name,id\na,1", want: "1|a|∅"},
		"header repeated":     {message: "\ufeffid,name\n1,a\n\ufeffid,name\n2,b", want: "1|a|∅; 2|b|∅"},
		"header with a gap":   {message: "id,name,\n1,a,", want: "1|a|∅"},
		"a line of spaces":    {options: options{ShortRows: true}, message: "1,a,x\n \t \n", want: "1|a|x"},
		"header alone":        {message: "id,name,note\n", want: ""},
		"a value like a name": {message: "1,name,x", want: "1|name|x"},
		"header with others":  {options: options{Header: csv.HeaderNames}, message: ",id,size,\n0,1,9,", want: "1|∅|∅"},
		"header skipped":      {options: options{Header: csv.HeaderSkip}, message: "No,No,No\n1,a,x", want: "1|a|x"},
		"no header":           {options: options{Header: csv.HeaderNone}, message: "id,name,note", want: "id|name|note"},

		"UTF-8 mark":    {message: "\ufeff\"1\",é,x", want: "1|é|x"},
		"UTF-16LE mark": {message: utf16(unicode.LittleEndian, unicode.UseBOM, "1,é,😀\r\n"), want: "1|é|😀"},
		"UTF-16BE mark": {message: utf16(unicode.BigEndian, unicode.UseBOM, "1,é,x"), want: "1|é|x"},
		"UTF-16 named":  {options: options{Encoding: "UTF-16LE"}, message: utf16(unicode.LittleEndian, unicode.IgnoreBOM, "1,é,x"), want: "1|é|x"},
		"windows-1252":  {options: options{Encoding: "cp1252"}, message: "1,\xe9,\x80", want: "1|é|€"},
		"the mark wins": {options: options{Encoding: "latin1"}, message: "\ufeff1,é,x", want: "1|é|x"},
		"binary":        {options: options{Encoding: "binary"}, message: "\xff\xfe,\x00,x", want: "\xff\xfe|\x00|x"},

		"TSV":                  {tsv: true, message: "\\N\ta,\"b\"\tc\\td\\\\N\\x41\\'\r\n", want: "∅|a,\"b\"|c\td\\NA'"},
		"TSV of MySQL":         {tsv: true, message: "1\ta\\\nb\tc\\\td", want: "1|a\nb|c\td"},
		"TSV literal":          {tsv: true, message: `1` + "\t" + `['a\'b','c\\n']` + "\t" + `[\'a\\n\']`, want: `1|['a\'b','c\\n']|['a\n']`},
		"TSV text in brackets": {tsv: true, message: "1\t[it's\\ta 'b]\tx", want: "1|[it's\ta 'b]|x"},
		"TSV with quotes":      {tsv: true, options: options{Quote: `"`, Escape: "none"}, message: "1\t\"a\tb\"\tC:\\new", want: "1|a\tb|C:\\new"},
		"TSV literal quotes":   {tsv: true, options: options{Quote: "none"}, message: "1\t\"a\"\tx", want: `1|"a"|x`},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, table(t, c.tsv, c.options, "id", "name", "note").Text(t, []byte(c.message)))
		})
	}
}

// Every column here is text, so only the format itself can notice these.
func TestWhatCouldBeMisreadIsRejected(t *testing.T) {
	for name, c := range map[string]struct {
		tsv           bool
		options       options
		message, want string
	}{
		"too many":             {message: "1,a,x\r\n2,b,c,y", want: "line 2 has 4 fields, not 3"},
		"too few":              {message: "1,a", want: "SLUICE_CSV_SHORT_ROWS"},
		"semicolons":           {message: "1;a;x", want: `cut at ";"`},
		"semicolons and short": {options: options{ShortRows: true}, message: "1;a;x", want: `cut at ";"`},
		"commas in TSV":        {tsv: true, message: "1,a,x", want: `cut at ","`},
		"open quote":           {message: "1,\"a,x\n2,b,y", want: "field 2 of line 1 opens a quote"},
		"escaped quote":        {message: `1,"a\"b",x`, want: "SLUICE_CSV_ESCAPE"},
		"empty row":            {message: "1,a,x\n,,", want: "SLUICE_CSV_EMPTY_ROWS"},
		"nearly a header":      {message: "id,name,size\n1,a,9", want: "SLUICE_CSV_HEADER"},
		"header twice":         {options: options{Header: csv.HeaderNames}, message: "id,id\n1,2", want: `names "id" twice`},
		"no header after all":  {options: options{Header: csv.HeaderNames}, message: "1,a,x", want: "names no column"},
		"nothing after skip":   {options: options{Header: csv.HeaderSkip}, message: "1,a,x", want: "names no column"},
		"lone header reorders": {message: "name,id,note", want: `SLUICE_CSV_COLUMNS to "name,id,note"`},
		"windows-1252":         {message: "1,\xe9,x", want: "SLUICE_CSV_ENCODING"},
		"unmarked UTF-16":      {message: utf16(unicode.LittleEndian, unicode.IgnoreBOM, "1,a,x"), want: "utf-16le"},
		"cut UTF-16":           {message: utf16(unicode.LittleEndian, unicode.UseBOM, "1,a,x") + "y", want: "nor what a byte-order mark at its start says"},
		"TSV of a spreadsheet": {tsv: true, message: "1\t\"a \"\"b\"\"\"\tx", want: "SLUICE_CSV_QUOTE"},
		"TSV with a path":      {tsv: true, message: "1\tC:\\data\tx", want: "SLUICE_CSV_ESCAPE"},
		"TSV cut in an escape": {tsv: true, message: "1\ta\tx\\", want: "starts no escape"},
		"endless line":         {message: strings.Repeat("a,", csv.MaxFields), want: "over_limit: line 1 has more than"},
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, table(t, c.tsv, c.options, "id", "name", "note").Text(t, []byte(c.message)), c.want)
		})
	}
}

func TestASpreadsheetsSpellingsAreNotGuessedAt(t *testing.T) {
	format, err := csv.New(options{})
	require.NoError(t, err)
	codec, err := coerce.NewCodec(format, coerce.Options{})
	require.NoError(t, err)
	builder, err := codec.NewBuilder([]coerce.Column{{Name: "day", Type: "Date"}, {Name: "at", Type: "DateTime('UTC')"}, {Name: "price", Type: "Decimal(9, 2)"}})
	require.NoError(t, err)
	for line, column := range map[string]string{
		"47911,,1": "day", "04/03/2031,,1": "day", ",47911.297,1": "at", `,,"1,234.50"`: "price", `,,"1234,50"`: "price", ",,(7.25)": "price",
	} {
		builder.Reset()
		require.NoError(t, builder.Add([]coerce.Record{{Value: []byte(line)}}))
		require.Len(t, builder.Result().Rejects, 1, line)
		require.Equal(t, column, builder.Result().Rejects[0].Column, line)
	}
}

func TestAHeaderDoesNotOutliveItsMessage(t *testing.T) {
	tb := table(t, false, options{}, "id", "name")
	require.Equal(t, "1|a", tb.Text(t, []byte("name,id\na,1")))
	require.Equal(t, "2|b", tb.Text(t, []byte("2,b")))
	require.Equal(t, "3|c", tb.Text(t, []byte("id,name\n3,c")))
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for want, o := range map[string]options{
		"SLUICE_CSV_DELIMITER is":     {Delimiter: `\q`},
		"SLUICE_CSV_ROW_DELIMITER is": {RowDelimiter: `\`},
		"cannot be told from":         {Delimiter: ";", RowDelimiter: ";"},
		"SLUICE_CSV_QUOTE is":         {Quote: "«"},
		"part of a delimiter":         {Quote: ","},
		"SLUICE_CSV_ESCAPE must":      {Delimiter: `\\`, Escape: "backslash"},
		"SLUICE_CSV_ENCODING":         {Encoding: "klingon"},
		"SLUICE_CSV_COLUMNS":          {Columns: []string{"a", "a"}},
	} {
		_, err := csv.New(o)
		require.ErrorContains(t, err, want)
	}
}

func TestNoAllocations(t *testing.T) {
	tb := table(t, false, options{}, "id", "name", "note")
	require.Zero(t, tb.Allocations(t, []byte(`1,"a ""b""",\N`)))
	require.Zero(t, tb.Allocations(t, []byte("Name,id\r\na,1\r\nb,2\r\n")))
}

// FuzzRoundTrip writes two cells as Go's own writer does, and as ClickHouse's TSV does.
func FuzzRoundTrip(f *testing.F) {
	f.Add("a,\"b\"\r\n", ` \N`)
	f.Add("['a\\n']", "\t\x00")
	o := options{Header: csv.HeaderNone, Encoding: "binary", EmptyRows: csv.EmptyKeep, Null: []string{"none"}}
	commas := table(f, false, o, "a", "b")
	o.Quote = "none"
	tabs := table(f, true, o, "a", "b")
	escape := strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "'", `\'`, "\x00", `\0`)
	f.Fuzz(func(t *testing.T, a, b string) {
		want := [][]string{{a, b}, {b, a}}
		var written bytes.Buffer
		require.NoError(t, stdcsv.NewWriter(&written).WriteAll(want))
		got, reject := commas.Decode(t, coerce.Record{Value: written.Bytes()})
		require.Nil(t, reject)
		require.Equal(t, want, got)

		a, b = escape.Replace(a), escape.Replace(b)
		got, reject = tabs.Decode(t, coerce.Record{Value: []byte(a + "\t" + b + "\n" + b + "\t" + a)})
		require.Nil(t, reject)
		require.Equal(t, want, got)
	})
}

// FuzzAnyBytes wants no crash in any dialect, the same result twice, and agreement
// with Go's own reader on the text that both read alike.
func FuzzAnyBytes(f *testing.F) {
	for _, seed := range []string{"1,\"a\"\"b\"\n2,c", "b,a\r\n\\N,\\x41", "\xff\xfe1\x00,\x00", "['a\\'']\t\\", "a::b:;'c'::d"} {
		f.Add([]byte(seed))
	}
	plain := table(f, false, options{Header: csv.HeaderNone, EmptyRows: csv.EmptyKeep, Null: []string{"none"}}, "a", "b")
	others := []*formattest.Table{
		table(f, false, options{}, "a", "b"),
		table(f, true, options{Header: csv.HeaderNames}, "a", "b"),
		table(f, false, options{Delimiter: "::", RowDelimiter: ":;", Quote: "'", Escape: "backslash", Trim: true, ShortRows: true, Encoding: "shift_jis"}, "a", "b"),
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, tb := range others {
			require.Equal(t, tb.Text(t, message), tb.Text(t, message))
		}
		got, reject := plain.Decode(t, coerce.Record{Value: message})
		reader := stdcsv.NewReader(bytes.NewReader(message))
		reader.FieldsPerRecord = 2
		if want, err := reader.ReadAll(); err == nil && utf8.Valid(message) && !bytes.ContainsAny(message, "\r\x00\ufeff") {
			require.Nil(t, reject)
			require.True(t, slices.EqualFunc(want, got, slices.Equal), "%q is not %q", got, want)
		}
	})
}
