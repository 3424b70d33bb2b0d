package clickhouse

import (
	"fmt"
	"time"

	"sluice/offsets"
)

// written is an insert that may have stored rows.
type written struct {
	// shape held when its fence passed.
	shape *shape
	batch offsets.BatchID
	// fromMs is the Insert's.
	fromMs int64
	// ended is by this process's clock.
	ended time.Time
}

// warnOfStranded names each column that may have been renamed or dropped while the last insert was open. The server
// lets both go on, and the insert's part keeps the old name for good. Asking after each insert would cost a query
// a batch, so this goes by the next reading. A replica that an ALTER has not reached gives none.
func (l *localTable) warnOfStranded(r *reading) {
	last := l.written.Load()
	if last == nil || last.shape == r.shape || !l.written.CompareAndSwap(last, nil) {
		return
	}
	ended := r.gauge.Now.Add(last.ended.Sub(r.asked))
	from := "earliest"
	if last.fromMs > 0 {
		from = time.UnixMilli(last.fromMs).UTC().Format(time.RFC3339)
	}
	for _, before := range last.shape.keepers() {
		after := r.find(before.name)
		if after == nil || before.identity() != after.identity() || after.modified > ended.Unix() {
			continue
		}
		for _, c := range before.columns {
			if _, kept := after.columns.find(c.name); kept || !c.stored() && c.kind != "MATERIALIZED" {
				continue
			}
			l.target.log.Warn(fmt.Sprintf("the column %q of %s was renamed or dropped during a batch's insert, or just after it. "+
				"If the pipeline was paused for that, all is well. If not, later mutations may fail, and a renamed column may have lost "+
				"that batch's values: docs/mending.md has the steps", c.name, before.name), "batch", last.batch, "reload_from", from, "server", last.shape.address)
		}
	}
}
