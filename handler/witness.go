package handler

import (
	"context"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// Witness is a Target that can say what became of a try. Without one, recovery
// rests on tokens and on the table's rows alone.
type Witness interface {
	// OpenTries is Running, but names the replicas that cannot be asked, and does not fail for them.
	OpenTries(ctx context.Context) (OpenTries, error)
	// Logged reads a shard's logs, on each replica that answers, for the batch's
	// attempt. A receipt is of an insert of rows that bore the attempt's
	// dedup.ReceiptMark, got its block and completed. Logs that are missing or
	// forbidden are no error.
	Logged(ctx context.Context, shardID string, batch *offsets.Batch) (dedup.Logged, error)
	// Census says what a shard has of a batch: in the target, and then, if asked
	// for, in its views' targets.
	Census(ctx context.Context, shardID string, batch *offsets.Batch, downstream bool) ([]TableCount, error)
}

// OpenTries is a listing of a pipeline's open inserts.
type OpenTries struct {
	Tries  []Try
	Silent []dedup.Server
}

// TableCount is what one table on one shard has of a batch. A count below 0 is not known.
type TableCount struct {
	Shard string `json:"shard"`
	Table string `json:"table"`
	// Expected is, for a view's target, what its views make of the rows that were found before it.
	Expected int `json:"expected"`
	Found    int `json:"found"`
	// Parts counts those that the log shows the attempt to have committed.
	Parts int `json:"parts"`
	// Exact says that the table neither merges rows nor lets them expire.
	Exact bool `json:"exact"`
}

// Checker is a Target that can name many bad rows in one query.
type Checker interface {
	// Breaking gives the reason for each row that breaks a constraint, by its place
	// in the block. It may leave some out, and fails as DryRun does.
	Breaking(ctx context.Context, table *Table, block *coerce.Block) (map[int]string, error)
}

func (p *Pipeline) witness() Witness {
	if w, ok := p.Target.(Witness); ok {
		return w
	}
	return plainTarget{p.Target}
}

// plainTarget is the little that any Target can witness.
type plainTarget struct{ Target }

func (t plainTarget) OpenTries(ctx context.Context) (OpenTries, error) {
	tries, err := t.Running(ctx)
	if is[*AwayError](err) {
		return OpenTries{Silent: []dedup.Server{{Address: "(" + err.Error() + ")"}}}, nil
	}
	return OpenTries{Tries: tries}, err
}

func (t plainTarget) Logged(ctx context.Context, shardID string, b *offsets.Batch) (dedup.Logged, error) {
	then, _ := dedup.Find(b.Attempt.Gauges, shardID)
	parts, err := t.Committed(ctx, shardID, Try{b.ID, b.Attempt.Number}, then.Now)
	return dedup.Logged{Parts: parts}, unless(err, ErrTableChanged)
}

func (plainTarget) Census(context.Context, string, *offsets.Batch, bool) ([]TableCount, error) {
	return nil, nil
}
