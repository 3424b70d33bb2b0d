package status

// Counts is offsets.Counts for a report: its JSON leaves out no zero.
type Counts struct {
	Records  int64 `json:"records"`
	Bytes    int64 `json:"bytes"`
	Rows     int64 `json:"rows"`
	Filtered int64 `json:"filtered"`
	Rejected int64 `json:"rejected"`
	Empty    int64 `json:"empty"`
}
