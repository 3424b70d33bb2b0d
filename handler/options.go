package handler

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Options are a pipeline's settings.
type Options struct {
	Pipeline string   `envconfig:"PIPELINE" desc:"The name under which progress is kept. By default it is db.table."`
	Topics   []string `envconfig:"TOPICS" needed:"true" desc:"Topics, comma-separated. One that starts with ^ is a pattern."`
	Group    string   `envconfig:"KAFKA_GROUP" desc:"The group that spreads partitions and shows lag. Changing it loses no progress. By default it is sluice.<pipeline>."`

	Start         Point    `envconfig:"START" default:"earliest" desc:"Where a new pipeline or topic starts: earliest, latest, a TIME, or committed."`
	StartGroup    string   `envconfig:"START_GROUP" desc:"With START=committed: another loader's group, to take over from. It must have no members."`
	StartFallback Fallback `envconfig:"START_FALLBACK" desc:"With START=committed: where a partition without a commit starts (earliest, latest or a TIME). Without it, such a partition is refused."`

	BatchRows             int           `envconfig:"BATCH_ROWS" default:"100000" desc:"The most rows, or records, in a batch."`
	BatchBytes            int           `envconfig:"BATCH_BYTES" default:"48MiB" unit:"bytes" desc:"The most bytes in a batch, as messages or as columns. A worker holds two batches."`
	BatchInterval         time.Duration `envconfig:"BATCH_INTERVAL" default:"1s" desc:"The longest that a record waits for its batch to fill."`
	BatchPartitionRecords int           `envconfig:"BATCH_PARTITION_RECORDS" default:"0" desc:"The most records that one partition adds to a batch, or 0 for no bound. A partition that reaches it fetches some records twice."`
	RateLimit             int           `envconfig:"RATE_LIMIT" default:"0" desc:"The most records that a worker reads in a second, or 0 for no limit."`

	IdleExit      time.Duration `envconfig:"IDLE_EXIT" default:"0" desc:"Exit 0 when caught up and quiet for this long, counted from the end of the first rebalance. 0 is off."`
	MaxRuntime    time.Duration `envconfig:"MAX_RUNTIME" default:"0" desc:"Exit 0 after this long. An unfinished backfill exits 1. 0 is off."`
	ShutdownGrace time.Duration `envconfig:"SHUTDOWN_GRACE" default:"25s" desc:"How long a stopping worker tries to finish its batches. After that it exits 1, and the next worker finishes them."`

	InsertDeadline time.Duration `envconfig:"INSERT_DEADLINE" default:"60s" desc:"How long an insert may stay open: 2s at least. A frozen worker's batch waits this long for its insert to end."`
	OnDoubt        DoubtMode     `envconfig:"ON_DOUBT" default:"halt" oneof:"halt,replay,token" desc:"What happens when it cannot be told whether a batch landed: halt; replay it, and risk duplicates; or trust its token where the only doubt is a restart of the server, and risk the loss of one part."`
	MaxRejectShare float64       `envconfig:"MAX_REJECT_SHARE" default:"0.9" desc:"Halt when more than this share of a run of messages is rejected. 1 is off."`
	RejectRun      int           `envconfig:"REJECT_RUN" default:"10000" desc:"The number of messages in a run, for MAX_REJECT_SHARE."`
}

// DoubtMode says what happens to a doubt that no evidence can settle.
type DoubtMode string

// The modes.
const (
	DoubtHalt   DoubtMode = "halt"
	DoubtReplay DoubtMode = "replay"
	DoubtToken  DoubtMode = "token"
)

// minDeadline is the least insert deadline: the server counts it in whole seconds.
const minDeadline = 2 * time.Second

// neverInTopic is less than Kafka forbids, since other brokers allow names such as tenant/space/topic.
const neverInTopic = " \t\"'`;*?+|\\$()[]{}"

var inQuotes = regexp.MustCompile(`^(".*"|'.*')$`)

// Validate returns one error for each wrong setting, joined.
func (o Options) Validate() error {
	var errs []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	for _, topic := range o.Topics {
		if strings.HasPrefix(topic, "^") {
			_, err := regexp.Compile(topic)
			check(err == nil, "SLUICE_TOPICS holds %q, which is not a valid pattern: %w", topic, err)
		} else {
			check(!strings.ContainsAny(topic, neverInTopic),
				"SLUICE_TOPICS holds %q, which is no topic's name. Put commas between names, without quotes, and begin a pattern with ^", topic)
		}
	}
	for _, named := range [][2]string{{"PIPELINE", o.Pipeline}, {"KAFKA_GROUP", o.Group}, {"START_GROUP", o.StartGroup}} {
		check(!inQuotes.MatchString(named[1]),
			"SLUICE_%s is %q, and the quotes would be part of the name. Remove them: Docker's --env-file keeps quotes", named[0], named[1])
	}
	check(o.BatchRows > 0, "SLUICE_BATCH_ROWS is %d, but must be at least 1", o.BatchRows)
	check(o.BatchBytes > 0, "SLUICE_BATCH_BYTES is %d, but must be at least 1", o.BatchBytes)
	check(o.BatchInterval > 0, "SLUICE_BATCH_INTERVAL is %s, but must be above 0", o.BatchInterval)
	check(o.BatchPartitionRecords >= 0, "SLUICE_BATCH_PARTITION_RECORDS is %d, but must be 0 or more", o.BatchPartitionRecords)
	check(o.RateLimit >= 0, "SLUICE_RATE_LIMIT is %d, but must be 0 or more", o.RateLimit)
	check(o.IdleExit >= 0, "SLUICE_IDLE_EXIT is %s, but must be 0 or more", o.IdleExit)
	check(o.MaxRuntime >= 0, "SLUICE_MAX_RUNTIME is %s, but must be 0 or more", o.MaxRuntime)
	check(o.ShutdownGrace > 0, "SLUICE_SHUTDOWN_GRACE is %s, but must be above 0", o.ShutdownGrace)
	check(o.InsertDeadline >= minDeadline, "SLUICE_INSERT_DEADLINE is %s, but must be at least %s", o.InsertDeadline, minDeadline)
	check(o.MaxRejectShare >= 0 && o.MaxRejectShare <= 1, "SLUICE_MAX_REJECT_SHARE is %g, but must be from 0 to 1", o.MaxRejectShare)
	check(o.RejectRun > 0, "SLUICE_REJECT_RUN is %d, but must be at least 1", o.RejectRun)
	check(o.Start.Kind != Committed || o.StartGroup != "", "SLUICE_START is committed, so SLUICE_START_GROUP must name the group to take over from")
	check(o.Start.Kind == Committed || o.StartGroup == "", "SLUICE_START_GROUP is set, but is used only with SLUICE_START=committed")
	return errors.Join(errs...)
}
