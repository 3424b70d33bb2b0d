package scan

import (
	"bytes"
	stdjson "encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/coerce/internal/value"
)

func TestMarksAgreeWithTheirDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]byte, 256*block)
	for round := range 20 {
		for i := range text {
			// The first round has every byte at every place in a block.
			if text[i] = byte(i/block + i%block); round > 0 {
				text[i] = byte(random.Uint32())
			}
		}
		want, vector, portable := make([]byte, len(text)/8), make([]byte, len(text)/8), make([]byte, len(text)/8)
		for i, c := range text {
			if c == '"' || c == '\\' || c < ' ' || c >= 0x80 {
				want[i/8] |= 1 << (i % 8)
			}
		}
		mark(vector, text)
		markPortable(portable, text)
		require.Equal(t, want, vector)
		require.Equal(t, want, portable)
	}
}

func TestErrorsSayWhereAndWhat(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":`:         "the JSON ends after 5 bytes, where a value should follow",
		`{'a':1}`:       `the JSON has "'a':1}" at byte 1, where a name in double quotes should be`,
		`[1,]`:          `the JSON has "]" at byte 3, where a value should be`,
		`[nil]`:         `the JSON has "nil]" at byte 1, where a value should be`,
		"[\"caf\xe9\"]": `the JSON has "\xe9\"]" at byte 5, where UTF-8 should be`,
		`["\x"]`:        `the JSON has "\\x\"]" at byte 2, where an escape that JSON has should be`,
	} {
		s := Scanner{Arena: new(value.Arena)}
		s.Load([]byte(text), make([]byte, Room(len(text))))
		require.Equal(t, Failed, s.Value(new(value.Value), 0, 0))
		require.EqualError(t, s.Err(), want)
	}
}

func TestLiterals(t *testing.T) {
	for text, want := range map[string]string{
		`['a', 'it\'s', 'x''y\n\x41']`: `["a","it's","x'y\nA"]`,
		`(1,NULL,[ ])`:                 `["1",null,[]]`,
		`{'k':(-2.5,'v'),3:[]}`:        `{"k":["-2.5","v"],"3":[]}`,
		`[1,]`:                         "", `[1 2]`: "", `['a'`: "", `[1]x`: "", `{1}`: "", `word`: "", `{[]:1}`: "", "[1]\x00": "",
	} {
		var got []byte
		if v := Literal(new(value.Arena), text); v != nil {
			got, _ = value.AppendJSON(nil, v)
		}
		require.Equal(t, want, string(got), text)
	}
}

// plain gives a tree as the standard library does.
func plain(v *value.Value) any {
	switch v.Kind {
	case value.Null:
		return nil
	case value.Bool:
		return v.Int == 1
	case value.Int:
		text, _ := value.AppendText(nil, v)
		return stdjson.Number(text)
	case value.Number:
		return stdjson.Number(v.Text)
	case value.Array:
		out := []any{}
		for m := v.First; m != nil; m = m.Next {
			out = append(out, plain(m))
		}
		return out
	case value.Object:
		out := map[string]any{}
		for m := v.First; m != nil; m = m.Next {
			out[m.Key] = plain(m)
		}
		return out
	case value.Float64:
		return stdjson.Number(map[bool]string{true: "-1e999", false: "1e999"}[v.Float() < 0])
	default:
		return v.Text
	}
}

var (
	wordOrString = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|[-+.\w]+`)
	cutEmoji     = regexp.MustCompile(`^(\x{f0}\x{9f}[\x{80}-\x{bf}]?|\x{e2}[\x{98}-\x{9e}]|\x{ef}\x{b8}|\x{ed}\x{a0}[\x{bc}-\x{bf}])`)
	nonFinite    = regexp.MustCompile(`(?i)^(?:[-+]?nan|(?:(-)|\+)?inf(?:inity)?)$`)
)

// strict spells in RFC 8259 what the scanner takes beyond that.
func strict(text []byte) (out []byte) {
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r != utf8.RuneError || size > 1 {
			out, at = utf8.AppendRune(out, r), at+size
			continue
		}
		var latin1 []rune
		for _, c := range text[at:min(at+3, len(text))] {
			latin1 = append(latin1, rune(c))
		}
		size = utf8.RuneCountInString(cutEmoji.FindString(string(latin1)))
		if bytes.HasPrefix(text[at:], []byte("\xf0\"")) && at > 0 && (text[at-1] == ' ' || text[at-1] >= 0x80) {
			size = 1
		}
		if size == 0 || (text[at] == 0xed && bytes.HasPrefix(text[at+size:], []byte{0xed})) {
			return text
		}
		out, at = utf8.AppendRune(out, r), at+size
	}
	return wordOrString.ReplaceAllFunc(out, func(word []byte) []byte { return nonFinite.ReplaceAll(word, []byte("${1}1e999")) })
}

// FuzzScanner holds the scanner to the standard library's verdict and values, and to
// goccy's values: that takes some texts that are not JSON, so its verdict is no guide.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0,2.5e+3,true,false,null],"b":{"c":"d"}}`, ` [ ] `, `"\ud83c\udf3f \u00e9\n\/"`, `"\ud83c"`, `{"\udc00":1}`,
		`[NaN,-Infinity,Infinity]`, `[-nan,+Inf,-inf]`, `Infinity1`, "{\"\xed\xa0\xbd\":1}", "[\"a \xf0\x9f\x8c\",\"\xe2\x9c...\",\" \xf0\"]",
		`123456789012345678901234567890`, `01`, `1.`, `-`, `1e`, `{"a" 1}`, `{"a":1,}`, "\"\t\"", "\"ñ木🌿\"", "\"\xed\xa0\x80\"", "1\x00",
		`"` + strings.Repeat("x", 200) + `\\"`, strings.Repeat("[", 130) + strings.Repeat("]", 130), `['a',(1,NULL),{'k':'\x41'}]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		Literal(new(value.Arena), string(text))
		s := Scanner{Arena: new(value.Arena)}
		s.Load(text, bytes.Repeat([]byte(`"`), Room(len(text))))
		v := new(value.Value)
		at := s.Value(v, s.Space(0), 0)
		if at == Failed && s.limit != nil {
			return
		}
		valid := at != Failed && s.Space(at) == s.End
		text = strict(text)
		require.Equal(t, stdjson.Valid(text) && utf8.Valid(text), valid)
		if got := plain(v); valid {
			var std, goccy any
			first, second := stdjson.NewDecoder(bytes.NewReader(text)), json.NewDecoder(bytes.NewReader(text))
			first.UseNumber()
			require.NoError(t, first.Decode(&std))
			require.Equal(t, std, got)
			// goccy refuses a number that no float holds, and has its own way with half a pair.
			if second.UseNumber(); second.Decode(&goccy) == nil && !bytes.Contains(bytes.ToLower(text), []byte(`\ud`)) {
				require.Equal(t, goccy, got)
			}
		}
	})
}
