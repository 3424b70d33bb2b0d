package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// errStale says that the tables are no longer as the shape has them.
var errStale = errors.New("the shape is out of date")

// local finds a shard by its id.
func (t *target) local(ctx context.Context, id string) (*localTable, error) {
	v, err := t.known(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(v.readings, func(r *reading) bool { return r.id == id })
	if i < 0 {
		return nil, fmt.Errorf("%w: it has no shard %s", handler.ErrTableChanged, id)
	}
	return v.shards[i], nil
}

func (t *target) Insert(ctx context.Context, in handler.Insert) (ack handler.Ack, err error) {
	l, err := t.local(ctx, in.Shard)
	if err != nil {
		return ack, err
	}
	native := in.Block.Native()
	err = l.replicas.Use(ctx, func(s *conn.Session) error {
		// The last reading serves: the insert finds out for itself if that is out of date.
		r := l.cached(s)
		if r != nil && r.id == in.Shard && r.accepts(native) == nil {
			if ack, err = t.insertAt(ctx, s, l, r.statement(in.Block.Rows(), native), in); !errors.Is(err, errStale) {
				return err
			}
		}
		r, err := l.read(ctx, s)
		if err = l.admit(s.Address, r, err); err != nil {
			return err
		}
		if r.id != in.Shard {
			return fmt.Errorf("%w: %s is no longer shard %s", handler.ErrTableChanged, s.Address, in.Shard)
		}
		if err := r.accepts(native); err != nil {
			return err
		}
		if ack, err = t.insertAt(ctx, s, l, r.statement(in.Block.Rows(), native), in); errors.Is(err, errStale) {
			return fmt.Errorf("%w: an ALTER is under way on %s", handler.ErrTableChanged, s.Address)
		}
		return err
	})
	return ack, fault.OfCaller(err)
}

// accepts fails unless the table is safe, and takes the columns as they were described.
func (sh *shape) accepts(native []coerce.NativeColumn) error {
	for _, n := range native {
		if !sh.takes(n.Column) {
			return fmt.Errorf("%w: %s on %s no longer takes %s as %s", handler.ErrTableChanged, sh.root.name, sh.address, n.Name, n.Type)
		}
	}
	return refusal(sh.findings)
}

// rowSettings are those of a statement that computes the target's rows.
func (t *target) rowSettings(sh *shape, deadline time.Duration, own settings.Set) settings.Set {
	var quorum settings.Set
	for _, keeper := range sh.keepers() {
		if keeper.path != "" {
			quorum = quorum.With(keeper.quorum(deadline))
		}
	}
	// The DSN's settings are the user's too, and win over all that is not pinned.
	return sh.peer.Accepted(settings.Lenient().With(settings.Strict(), quorum)).With(t.servers.Dialer.DSNSettings, t.cfg.Settings,
		sh.peer.Accepted(settings.Exact().With(settings.OneBlock(), settings.Computed(), settings.Fenced(deadline), own)))
}

func (t *target) insertAt(ctx context.Context, s *conn.Session, l *localTable, st *statement, in handler.Insert) (ack handler.Ack, err error) {
	// An open INSERT has fixed its view of the tables. If they are unchanged after
	// that, it converts nothing behind our back.
	current := func(ctx context.Context) error {
		same, err := st.unchanged(ctx, s)
		if err == nil && !same {
			return errStale
		}
		return err
	}
	if st.replicated {
		err = sameTokens(ctx, s, l.replicas)
	}
	if err == nil && in.Replay {
		err = st.awaitQuorums(ctx, s)
	}
	if err != nil {
		return ack, err
	}
	rows, sent := st.block.rows, false
	err = s.Pipe(ctx, func(p *conn.Pipe) error {
		insert := fencedInsert{
			Fence: in.Fence, pipeline: t.pipeline, sql: st.insertSQL(), block: st.block, opened: current,
			settings: t.rowSettings(st.shape, in.Deadline, settings.Tokened(in.Token).With(settings.Logged())),
		}
		// The server's own count would have the views' rows in it, so the block is sent twice.
		if st.transform != nil && len(st.root.readers) > 0 {
			if rows, sent, err = t.countRows(ctx, p, st, in.Deadline); err != nil {
				return err
			}
		}
		counted := st.transform == nil || len(st.root.readers) > 0
		insert.label = receiptLabel(in, -1)
		if counted {
			insert.least, insert.label = rows, receiptLabel(in, rows)
		}
		ack, sent, err = insert.run(ctx, p)
		if err != nil || counted || ack.Rows > 0 {
			return err
		}
		// Either the transform kept no row, or the server read none.
		rows, _, err = t.countRows(ctx, p, st, in.Deadline)
		if err == nil && rows > 0 {
			return cutShort(p, 0, rows)
		}
		return err
	})
	if sent {
		l.written.Store(&written{st.shape, in.Batch, in.FromMs, time.Now()})
	}
	if err != nil {
		return ack, insertError(ctx, st, err, sent, current)
	}
	if st.transform == nil || len(st.root.readers) > 0 {
		ack.Rows = rows
	}
	return ack, nil
}

// insertError says whose fault a failure is: the rows', an ALTER's or the set-up's.
func insertError(ctx context.Context, st *statement, err error, sent bool, current func(context.Context) error) error {
	if last, ok := errors.AsType[fault.Final](err); ok && sent {
		return fault.Final{Err: fault.BlameRows(last.Err)}
	}
	switch {
	case sent:
		return fault.BlameRows(err)
	case !fault.Rejected(err):
		return err
	}
	if err := current(ctx); err != nil {
		return err
	}
	return fault.Misconfigured("%s takes no insert, whatever its rows: %w", st.root.name, err)
}

// countRows counts the rows that the transform gives.
func (t *target) countRows(ctx context.Context, p *conn.Pipe, st *statement, deadline time.Duration) (rows int, begun bool, err error) {
	var count proto.ColUInt64
	begun, err = t.selectOn(ctx, p, st, deadline, st.query("count()", blockTable, nil), proto.Results{{Data: &count}}, func() {
		for _, n := range count {
			rows += int(n)
		}
	})
	return rows, begun, err
}

// selectOn runs a SELECT on the statement's block, and calls each for every block
// of the result. begun says that the server accepted the statement itself.
func (t *target) selectOn(ctx context.Context, p *conn.Pipe, st *statement, deadline time.Duration, sql string, result proto.Results, each func()) (begun bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, deadline+t.cfg.Timeout)
	defer cancel()
	err = p.Do(ctx, ch.Query{
		Body: sql, ExternalTable: blockTable, ExternalData: st.block.input(&gate{rows: st.block.rows}), Result: result,
		OnResult: func(context.Context, proto.Block) error {
			begun = true
			each()
			return nil
		},
	}, t.rowSettings(st.shape, deadline, nil))
	return begun, err
}

// dryRunLimit bounds a dry run, which has no fence to give it a deadline.
const dryRunLimit = 5 * time.Minute

// onEachPlacement runs work with a block's statement. Shards are alike, as a rule.
// Where they are not, what one refuses is refused.
func (t *target) onEachPlacement(ctx context.Context, block *coerce.Block, work func(*conn.Pipe, *statement) error) error {
	v, err := t.known(ctx)
	if err != nil || block.Rows() == 0 {
		return err
	}
	native := block.Native()
	var tried []string
	for i, l := range v.shards {
		placement := v.readings[i].placement()
		if slices.Contains(tried, placement) {
			continue
		}
		tried = append(tried, placement)
		// The last reading serves: the insert that follows finds out if that is out of date.
		err = l.replicas.Use(ctx, func(s *conn.Session) error {
			if err := v.readings[i].accepts(native); err != nil {
				return err
			}
			return s.Pipe(ctx, func(p *conn.Pipe) error {
				return work(p, v.readings[i].statement(block.Rows(), native))
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// originColumns receives what originSQL selects.
type originColumns struct {
	topics     proto.ColStr
	partitions proto.ColInt32
	offsets    proto.ColInt64
	rows       proto.ColUInt32
}

func (c *originColumns) results() proto.Results {
	return proto.Results{{Data: &c.topics}, {Data: &c.partitions}, {Data: &c.offsets}, {Data: &c.rows}}
}

func (c *originColumns) at(i int) coerce.Origin {
	return coerce.Origin{Topic: c.topics.Row(i), Partition: c.partitions[i], Offset: c.offsets[i], Row: c.rows[i]}
}

// locates says that a stored row names its record.
func (sh *shape) locates() bool {
	return sh.stores("_topic") && sh.stores("_partition") && sh.stores("_offset")
}

func (t *target) DryRun(ctx context.Context, _ *handler.Table, block *coerce.Block) (origins []coerce.Origin, err error) {
	err = t.onEachPlacement(ctx, block, func(p *conn.Pipe, st *statement) (err error) {
		origins, err = t.dryRun(ctx, p, st)
		return err
	})
	return origins, err
}

func (t *target) dryRun(ctx context.Context, p *conn.Pipe, st *statement) (origins []coerce.Origin, err error) {
	var dummy proto.ColUInt8
	var found originColumns
	result := proto.Results{{Data: &dummy}}
	if st.locates() {
		origins, result = []coerce.Origin{}, append(result, found.results()...)
	}
	begun, err := t.selectOn(ctx, p, st, dryRunLimit, st.dryRunSQL(st.locates()), result, func() {
		for i := range found.offsets {
			origins = append(origins, found.at(i))
		}
	})
	if fault.Rejected(err) && !begun {
		return nil, fault.Misconfigured("a dry run on %s fails, whatever its rows: %w", st.root.name, err)
	}
	return origins, fault.BlameRows(err)
}
