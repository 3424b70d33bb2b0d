package offsets

import "time"

// HaltKind is the cause of a halt. Its values label a metric and head the
// runbook's entries.
type HaltKind string

// The causes of a halt.
const (
	// HaltDoubt: it cannot be told whether a batch landed.
	HaltDoubt HaltKind = "doubt"
	// HaltRetention: Kafka has deleted offsets that were not loaded.
	HaltRetention HaltKind = "retention"
	// HaltRecreated: a topic has another id than the one that was loaded from.
	HaltRecreated HaltKind = "recreated"
	// HaltTruncated: a log no longer holds records that were read from it.
	HaltTruncated HaltKind = "truncated"
	// HaltShardGone: a pending batch is routed to a shard that is not there.
	HaltShardGone HaltKind = "shard_gone"
	// HaltTooHeavy: the server keeps refusing a batch for its size or time.
	HaltTooHeavy HaltKind = "too_heavy"
	// HaltRefused: the server refuses a batch, and no message is to blame alone.
	HaltRefused HaltKind = "refused"
	// HaltBadValue: a message was bad, and ON_BAD_VALUE is halt.
	HaltBadValue HaltKind = "bad_value"
	// HaltRejects: too large a share of a long run of messages was rejected.
	HaltRejects HaltKind = "rejects"
	// HaltNewerFormat: a later release wrote the state.
	HaltNewerFormat HaltKind = "newer_format"
	// HaltStateLost: the state is missing, or older than one seen before.
	HaltStateLost HaltKind = "state_lost"
	// HaltStateBroken: the stored rows do not make one whole state.
	HaltStateBroken HaltKind = "state_broken"
)

// HaltKinds lists every cause.
func HaltKinds() []HaltKind {
	return []HaltKind{
		HaltDoubt, HaltRetention, HaltRecreated, HaltTruncated, HaltShardGone, HaltTooHeavy,
		HaltRefused, HaltBadValue, HaltRejects, HaltNewerFormat, HaltStateLost, HaltStateBroken,
	}
}

// Halt stops a lane until its cause is gone or a person decides. As an error
// it means exit code 3.
type Halt struct {
	Kind HaltKind `json:"kind"`
	// Message says what happened, what is safe, and the command that goes on.
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Batch is the pending batch that the halt is about, or 0. The halt ends
	// with that batch.
	Batch BatchID `json:"batch,string,omitempty"`
	// Keys are the partitions that the halt is about.
	Keys []Key `json:"keys,omitempty"`
	// Setup hashes the table and settings under which messages were bad. A
	// worker with another setup tries them again.
	Setup uint64 `json:"setup,string,omitempty"`
}

func (h *Halt) Error() string { return h.Message }
