package value

// Infinity is 1 or -1 for the time that Debezium sends in place of PostgreSQL's infinity
// or -infinity, and else 0. Both of its dates are far in the past.
func (v *Value) Infinity() int64 {
	timed := v.Kind == Wall || v.Kind == Instant
	switch {
	case v.Kind == Date && v.Int == -2147472692, timed && v.Int == 9223372036825:
		return 1
	case v.Kind == Date && v.Int == -2147472691, timed && v.Int == -9223372036833:
		return -1
	default:
		return 0
	}
}
