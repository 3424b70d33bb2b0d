package coerce

import (
	"bytes"
	"errors"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/intern"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// keptRoom is the most that a worker keeps for the text of one message.
const keptRoom = 4 << 20

// jsonRows implements sink.
func (w *worker) jsonRows(text []byte) error {
	text = scan.WithoutBOM(text)
	// Quoted text is in the arena, so a try that fails may have written over it.
	if w.plan.remembers && !w.quoted {
		if root := w.knownEnvelope(text); root != nil {
			return w.row(root)
		}
	}
	s := w.load(text)
	for at := s.Space(0); at < s.End; at = s.Space(at) {
		var err error
		if s.Text[at] == '[' {
			at, err = w.jsonArray(at)
		} else {
			at, err = w.jsonRow(at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) load(text []byte) *scan.Scanner {
	size := scan.Room(len(text))
	if cap(w.room) < size {
		w.room = make([]byte, size+size/4)
	}
	w.scanner.Load(text, w.room[:size])
	return &w.scanner
}

// quotedRows takes the rows of JSON that a producer has encoded a second time.
func (w *worker) quotedRows(text string) error {
	outer := w.scanner
	w.room, w.innerRoom, w.quoted = w.innerRoom, w.room, true
	err := w.jsonRows(value.Raw(text))
	w.room, w.innerRoom, w.quoted, w.scanner = w.innerRoom, w.room, false, outer
	return err
}

func (w *worker) jsonArray(at int) (next int, err error) {
	s := &w.scanner
	if at = s.Space(at + 1); s.Text[at] == ']' {
		return at + 1, nil
	}
	for {
		if at, err = w.jsonRow(at); err != nil {
			return 0, err
		}
		switch at = s.Space(at); s.Text[at] {
		case ',':
			at = s.Space(at + 1)
		case ']':
			return at + 1, nil
		default:
			s.Fail(at, "a comma or a closing bracket")
			return 0, w.syntaxError()
		}
	}
}

func (w *worker) syntaxError() error {
	err := w.scanner.Err()
	if _, over := errors.AsType[value.LimitError](err); over {
		return err
	}
	return &BadMessage{Cause: Malformed, Reason: err.Error()}
}

func (w *worker) jsonRow(at int) (next int, err error) {
	s, arena := &w.scanner, &w.writer.arena
	if s.Text[at] == '{' && w.plan.direct {
		losses, unknown, spent := len(w.losses), w.context.Unknown, w.context.Spent
		arena.Reset()
		if next = w.scanRow(at); next != scan.Failed && !w.overtaken {
			return next, w.finish()
		}
		w.dropRows(w.block.Rows())
		w.losses, w.context.Unknown, w.context.Spent = w.losses[:losses], unknown, spent
	}
	arena.Reset()
	root := arena.New()
	switch next = s.Value(root, at, 0); {
	case next == scan.Failed:
		return 0, w.syntaxError()
	case root.Kind == value.Null && s.Space(0) == at && s.Space(next) == s.End:
		w.null = true
		return next, nil
	case root.Kind == value.String && !w.quoted && startsContainer(root.Text):
		return next, w.quotedRows(root.Text)
	case root.Kind != value.Object:
		return 0, Rejectf(Malformed, "the JSON has %s where the object of a row should be", value.Describe(root))
	case w.plan.remembers && !w.quoted:
		w.connect.known.learn(root, arena.Used())
	}
	return next, w.row(root)
}

// scanRow reads an object, and stores most of its members as it goes. It only
// saves time: at anything odd it fails, and the row is read again as a whole.
func (w *worker) scanRow(at int) int {
	w.begin(nil)
	s, k, stored := &w.scanner, w.keys.start(), 0
	text := s.Text
	for at = s.Space(at + 1); ; at = s.Space(at + 1) {
		guess := k.next
		if guess != nil && guess.at(text[at:]) && (len(guess.literal) <= intern.Short || bytes.HasPrefix(text[at:], value.Raw(guess.literal))) {
			k, at = guess, s.Space(at+len(guess.literal))
		} else if k, at = w.scanKey(at, k); at == scan.Failed {
			return scan.Failed
		}
		slot := k.slot
		if slot == nil || slot.seen == w.serial {
			at = w.scanField(at, k)
		} else {
			slot.seen, slot.value = w.serial, nil
			stored++
			end := at
			if text[at] == '"' {
				end = s.Mark(at + 1)
			}
			switch plain := text[end] == '"'; {
			case plain && slot.words != nil:
				w.context.Spent += column.EntryBytes + end - at - 1
				slot.words.Add(text[at+1 : end])
				at = end + 1
			case plain && slot.text != nil:
				w.context.Spent += end - at - 1
				slot.text.Add(text[at+1 : end])
				at = end + 1
			default:
				at = w.scanValue(at, end, slot)
			}
		}
		if at == scan.Failed {
			return scan.Failed
		}
		if text[at] != ',' {
			if at = s.Space(at); text[at] != ',' {
				break
			}
		}
	}
	if text[at] != '}' {
		return scan.Failed
	}
	w.found, w.matched = w.found+stored, w.matched || stored > 0
	return at + 1
}

func (w *worker) scanKey(at int, previous *key) (*key, int) {
	s := &w.scanner
	if s.Text[at] == '"' {
		if end := s.Mark(at + 1); s.Text[end] == '"' && s.Text[end+1] == ':' {
			return w.key(s.Text[at+1:end], previous), s.Space(end + 2)
		}
	}
	name, at := s.Key(at)
	if at == scan.Failed {
		return nil, at
	}
	return w.key(value.Raw(name), previous), at
}

// scanValue stores a value at once. If that is a string, end is its first mark.
func (w *worker) scanValue(at, end int, slot *slot) int {
	s, v := &w.scanner, &w.spare
	*v = value.Value{}
	switch c := s.Text[end]; {
	case c == '"':
		v.Kind, v.Text, at = value.String, value.View(s.Text[at+1:end]), end+1
	case c-'0' <= 9:
		at = s.Number(v, at)
	default:
		at = s.Value(v, at, 1)
	}
	if at == scan.Failed {
		return at
	}
	// This is store, which is too large to be inlined.
	if o := slot.col.Append(v, &w.context); (o != column.Stored || w.context.Noted) && !w.settle(slot, v, o) {
		return scan.Failed
	}
	return at
}

// scanField binds a value as any format's is bound.
func (w *worker) scanField(at int, k *key) int {
	v := w.writer.arena.New()
	if v.Key = k.name; w.writer.arena.Full() {
		return scan.Failed
	}
	if at = w.scanner.Value(v, at, 1); at != scan.Failed {
		w.bindField(k, v)
	}
	return at
}
