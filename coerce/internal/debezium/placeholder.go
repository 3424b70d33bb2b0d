package debezium

import "sluice/coerce/internal/value"

const placeholder = "__debezium_unavailable_value"

// IsPlaceholder says that a value stands for a large one that an update left alone,
// which PostgreSQL then does not put in its log. Each type has its own form of it.
func IsPlaceholder(v *value.Value) bool {
	switch first := v.First; {
	case v.Kind == value.String || v.Kind == value.Bytes:
		switch v.Text {
		case placeholder,
			"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",                 // bytes without a schema
			"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565", // bytes in hex
			`{"` + placeholder + `":"` + placeholder + `"}`:            // an hstore
			return true
		}
		return false
	case first == nil:
		return false
	case v.Len() == 1 && v.Kind == value.Array:
		return first.Text == "b68a35a7-17ad-35b3-af2a-ae46edb4545a" || (first.First == nil && IsPlaceholder(first))
	case v.Len() == 1:
		return first.Key == placeholder
	case v.Len() != len(placeholder) || v.Kind != value.Array:
		return false
	}
	// An array of integers or dates has the placeholder's bytes.
	for i, m := 0, v.First; m != nil; i, m = i+1, m.Next {
		if (m.Kind != value.Int && m.Kind != value.Date) || m.Int != int64(placeholder[i]) {
			return false
		}
	}
	return true
}
