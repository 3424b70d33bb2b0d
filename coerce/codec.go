package coerce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// rules numbers the ways in which messages become rows. It must go up with any
// release that gives another row, or another verdict, for some message.
const rules = 1

// Codec is a format with its options. It is safe for concurrent use.
type Codec struct {
	format      Format
	options     Options
	fingerprint string
	// modes is Options.OnBadValue, taken apart.
	modes ByColumn
	// allow and deny are nil when they are not set.
	allow, deny *regexp.Regexp

	mu sync.Mutex
	// plans holds the latest few, the newest first.
	plans []*plan
}

// NewCodec checks the options and binds them to a format.
func NewCodec(format Format, options Options) (*Codec, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if options.Envelope.IsOTLP() {
		return nil, fmt.Errorf("%s is read by a format: give an otlp.Format, and no envelope", options.Envelope)
	}
	c := &Codec{format: format, options: options.withDefaults()}
	c.modes, _ = c.options.OnBadValue.byColumn()
	c.fingerprint = fmt.Sprintf("rules=%d format=%q%s", rules, format.Fingerprint(), c.options.fingerprint())
	if options.NewColumnsAllow != "" {
		c.allow = regexp.MustCompile(options.NewColumnsAllow)
	}
	if options.NewColumnsDeny != "" {
		c.deny = regexp.MustCompile(options.NewColumnsDeny)
	}
	return c, nil
}

// OnBadValue is the codec's mode, with those of single columns if it has any.
func (c *Codec) OnBadValue() BadValueMode {
	if len(c.modes) == 1 {
		return BadValueMode(c.modes[AllColumns])
	}
	return BadValueMode(c.modes.String())
}

// Halts says that a reject which names this column, or none, must halt the pipeline.
func (c *Codec) Halts(column string) bool { return c.modes.of(column) == string(OnBadHalt) }

// Deletes says that a row may stand for a deletion, which only _deleted shows.
func (c *Codec) Deletes() bool { return c.options.isFact("_deleted") }

// Fingerprint spells everything, beside the columns, that decides which rows and
// rejects a message gives. It is the same from one run and release to the next
// unless those change, and the same for OnBadReject and OnBadHalt.
func (c *Codec) Fingerprint() string { return c.fingerprint }

// Fills picks, from a table's columns, those that are sent. Its error names each
// column that cannot be filled, and each option that names no column.
func (c *Codec) Fills(table []Column) ([]Column, error) {
	o := c.options
	var errs []error
	for _, n := range append(o.sources(),
		naming{"SLUICE_ON_BAD_VALUE", c.modes.columns()},
		naming{"SLUICE_TIME_ZONE", o.TimeZone.columns()},
		naming{"SLUICE_TIME_LAYOUT", o.TimeLayout.columns()},
		naming{"SLUICE_TIME_UNIT", o.TimeUnit.columns()},
	) {
		for _, name := range n.columns {
			if name != AllColumns && !c.mayLack(name, table) && !slices.ContainsFunc(table, func(col Column) bool { return col.Name == name }) {
				errs = append(errs, fmt.Errorf("%s names %q, but the table has no such column that a message can fill", n.setting, name))
			}
		}
	}
	sent := slices.DeleteFunc(slices.Clone(table), func(col Column) bool { return slices.Contains(o.Exclude, col.Name) })
	if len(sent) == 0 {
		errs = append(errs, errors.New("the table has no column left to fill; check SLUICE_EXCLUDE_COLUMNS"))
	}
	_, err := c.plan(sent)
	if err = errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return sent, nil
}

// mayLack says that a name is excluded, and is no slip for the name of a column. It keeps
// a field from ever being loaded, whatever columns are added.
func (c *Codec) mayLack(name string, table []Column) bool {
	return slices.Contains(c.options.Exclude, name) && (c.options.NewColumns || !slices.ContainsFunc(table, func(col Column) bool {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(col.Name)) <= max(1, len(name)/4)
	}))
}

func (c *Codec) plan(columns []Column) (*plan, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		if slices.Equal(p.columns, columns) {
			return p, nil
		}
	}
	p, err := newPlan(c, columns)
	if err != nil {
		return nil, err
	}
	const kept = 8
	c.plans = slices.Insert(c.plans[:min(len(c.plans), kept-1)], 0, p)
	return p, nil
}

// NewBuilder returns a builder for columns that Fills gave, or some of them. It
// is cheap: buffers grow with use.
func (c *Codec) NewBuilder(columns []Column) (*Builder, error) {
	p, err := c.plan(columns)
	if err != nil {
		return nil, err
	}
	return &Builder{main: newWorker(p)}, nil
}

// Propose returns columns that would hold the fields of some sample records, in
// the order of their first appearance. Messages that do not parse are left out, and
// so are the columns that sluice fills. Its error is as that of Builder.Add.
func (c *Codec) Propose(records []Record) ([]Column, error) {
	var key []Column
	var err error
	if c.Deletes() {
		if key, err = c.ProposeKey(records); err != nil {
			return nil, err
		}
	}
	return c.propose(records, SkipTombstones, key)
}

// ProposeKey is Propose for the fields of the records' keys.
func (c *Codec) ProposeKey(records []Record) ([]Column, error) {
	// MongoDB's key calls the _id id.
	if b, err := c.proposer(records[:min(len(records), 100)], SkipTombstones); err != nil || b.main.mongo {
		return []Column{{Name: "_id", Type: "String"}}, err
	}
	tombstones := slices.Clone(records)
	for i := range tombstones {
		tombstones[i].Value = nil
	}
	return c.propose(tombstones, KeepTombstones, nil)
}

func (c *Codec) propose(records []Record, tombstones TombstoneMode, key []Column) ([]Column, error) {
	b, err := c.proposer(records, tombstones)
	if err != nil {
		return nil, err
	}
	return b.main.news.proposal(b.Rows(), key), nil
}

func (c *Codec) proposer(records []Record, tombstones TombstoneMode) (*Builder, error) {
	match := c.options.Match
	if tombstones == KeepTombstones {
		match = nil // The records have lost their values.
	}
	// With no columns every field is new, and no row is rejected for that.
	p, err := newPlan(&Codec{format: c.format, options: Options{
		Envelope: c.options.Envelope, MaxMessageBytes: c.options.MaxMessageBytes, Exclude: c.options.Exclude,
		Decompress: c.options.Decompress, Match: match, Explode: c.options.Explode,
		Tombstones: tombstones, NewColumns: true, NewColumnsMax: maxKeys,
	}}, nil)
	if err != nil {
		return nil, err
	}
	b := &Builder{main: newWorker(p)}
	_, err = b.Fill(context.Background(), records, Bound{math.MaxInt, p.mostBytes})
	return b, err
}
