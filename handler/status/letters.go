package status

import (
	"context"
	"unicode/utf8"
)

// DeadLetters are the rejects that wait for a redrive.
type DeadLetters struct {
	Pipeline string    `json:"pipeline"`
	Count    int64     `json:"count"`
	Groups   []Rejects `json:"groups"`
}

// DeadLetters groups the rejects by cause and column. A reason quotes its value,
// so the reasons themselves would give a group for each message.
func (v *Viewer) DeadLetters(ctx context.Context, filter RejectFilter) (DeadLetters, error) {
	groups, err := v.Archive.Rejects(ctx, filter)
	if err != nil {
		return DeadLetters{}, err
	}
	letters := DeadLetters{Pipeline: v.Pipeline, Groups: append([]Rejects{}, groups...)}
	for _, group := range groups {
		letters.Count += group.Count
		for i, sample := range group.Samples {
			group.Samples[i].Text = sample.text()
		}
	}
	return letters, nil
}

// text is the value if that is UTF-8, less a character that the cut went through.
func (s Sample) text() string {
	value := s.Value
	for range utf8.UTFMax {
		if utf8.Valid(value) {
			return string(value)
		} else if int64(len(s.Value)) == s.ValueBytes {
			break
		}
		value = value[:len(value)-1]
	}
	return ""
}
