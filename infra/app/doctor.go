package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/offsets"
)

// The levels that a checkup adds to ClickHouse's own.
const (
	// Unknown: the check could not be made, as a service is away.
	Unknown clickhouse.Level = "unknown"
	// Halted: a person must decide.
	Halted clickhouse.Level = "halted"
)

// Checkup checks all that a worker would at its start, and goes on past a check
// that fails. With fix, it runs the SQL that mends the tables.
func (p *Pipeline) Checkup(ctx context.Context, fix bool) []clickhouse.Finding {
	findings, tableErr := Patiently(ctx, func() ([]clickhouse.Finding, error) { return p.DB.Doctor(ctx, fix) })
	var target string
	if tableErr != nil {
		findings = append(findings, finding("clickhouse", "", tableErr))
	} else if table, err := p.DB.Inspect(ctx); err == nil {
		findings, target = append(findings, p.checkColumns(table)), table.Name
		findings = append(findings, p.checkSwap(ctx, table)...)
	} else if isAway(err) {
		// Any other cause is among the findings already.
		findings = append(findings, finding("columns", "", err))
	}
	if p.Kafka == nil || len(p.Options.Topics) == 0 {
		return append(findings, clickhouse.Finding{
			Check: "kafka", Level: clickhouse.Warning,
			Message: "Kafka and the pipeline's state were not checked: set SLUICE_KAFKA_BROKERS and SLUICE_TOPICS",
		})
	}
	cluster, err := Patiently(ctx, func() (handler.Cluster, error) { return p.Kafka.Describe(ctx, p.Options.Topics) })
	findings = append(findings, p.judgeTopics(cluster, err))
	// The state can be judged only where a worker would get as far as reading it.
	if target != "" && !slices.ContainsFunc(findings, func(f clickhouse.Finding) bool { return f.Level == clickhouse.Unsafe || f.Level == Unknown }) {
		findings = slices.Concat(findings, p.checkState(ctx), p.checkName(ctx, target, cluster))
		if len(cluster.Topics) > 0 {
			findings = append(findings, p.checkMessages(ctx))
		}
	}
	return findings
}

// finding is the outcome of a check that gave err, or else the message.
func finding(check, message string, err error) clickhouse.Finding {
	if err == nil {
		return clickhouse.Finding{Check: check, Level: clickhouse.OK, Message: message}
	}
	f := clickhouse.Finding{Check: check, Level: Unknown, Message: err.Error()}
	if _, halted := errors.AsType[*offsets.Halt](err); halted {
		f.Level = Halted
	} else if _, wrong := errors.AsType[*handler.ConfigError](err); wrong {
		f.Level = clickhouse.Unsafe
	}
	return f
}

func (p *Pipeline) checkColumns(table *handler.Table) clickhouse.Finding {
	columns, err := p.Codec.Fills(table.Columns)
	if err != nil {
		err = &handler.ConfigError{Err: err}
	}
	return finding("columns", fmt.Sprintf("%s messages can fill each column that is sent (%d)", p.Format, len(columns)), err)
}

// checkSwap warns of a table that has replaced the one that was loaded, until a worker has noted that.
// A state that cannot be read is another check's finding.
func (p *Pipeline) checkSwap(ctx context.Context, table *handler.Table) []clickhouse.Finding {
	snapshot, readErr := p.Store.Read(ctx)
	state, err := offsets.Decode(p.Options.Pipeline, snapshot.Rows)
	if cmp.Or(readErr, err) != nil || !state.Tables.Differ(table.IDs) {
		return nil
	}
	return []clickhouse.Finding{{Check: "table", Level: clickhouse.Warning, Message: table.Name + " " + offsets.ReplacedTable}}
}

func (p *Pipeline) judgeTopics(cluster handler.Cluster, err error) clickhouse.Finding {
	var topics []string
	for _, topic := range cluster.Topics {
		topics = append(topics, fmt.Sprintf("%s (partitions: %d)", topic.Name, topic.Partitions))
	}
	f := finding("kafka", "the brokers answer, and have "+strings.Join(topics, ", "), err)
	if err == nil && len(topics) == 0 {
		f.Level, f.Message = clickhouse.Warning, "the brokers answer, but no topic matches "+strings.Join(p.Options.Topics, ", ")+" yet"
	}
	return f
}

func (p *Pipeline) checkState(ctx context.Context) []clickhouse.Finding {
	troubles, err := p.Troubles(ctx)
	if len(troubles) == 0 {
		return []clickhouse.Finding{finding("pipeline", "nothing is in doubt, missing or in conflict", err)}
	}
	var findings []clickhouse.Finding
	for _, trouble := range troubles {
		f := clickhouse.Finding{Check: "pipeline", Level: Halted, Message: trouble.Message}
		if !slices.Contains(offsets.HaltKinds(), offsets.HaltKind(trouble.Kind)) {
			// A conflict is a wrong setting, to a worker too.
			f.Level = clickhouse.Unsafe
		}
		findings = append(findings, f)
	}
	return findings
}

// checkName warns of a new name for a load that has run under another. It is no
// refusal, since two pipelines may take different rows from one topic.
func (p *Pipeline) checkName(ctx context.Context, target string, cluster handler.Cluster) []clickhouse.Finding {
	var topics []string
	for _, topic := range cluster.Topics {
		topics = append(topics, topic.Name)
	}
	others, err := Patiently(ctx, func() ([]string, error) { return p.DB.Forerunners(ctx, target, topics) })
	if err != nil {
		return []clickhouse.Finding{finding("name", "", err)}
	}
	var findings []clickhouse.Finding
	for _, other := range others {
		findings = append(findings, clickhouse.Finding{Check: "name", Level: clickhouse.Warning, Message: fmt.Sprintf(
			"pipeline %q is new, and %q has loaded one of its topics into %s, so rows may be loaded twice. To go on from there, use that name",
			p.Options.Pipeline, other, target)})
	}
	return findings
}
