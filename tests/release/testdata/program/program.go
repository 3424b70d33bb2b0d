// Package program embeds sluice as a user of the release could. It must never be changed to suit a later one.
package program

import (
	"context"
	"errors"
	"log/slog"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler"
	"sluice/handler/audit"
	"sluice/handler/status"
	"sluice/infra/clickhouse"
	"sluice/infra/host"
	"sluice/infra/kafka"
	"sluice/offsets"
)

// whole is a format of its own, whose messages are all bad.
type whole struct{}

func (whole) Fingerprint() string                { return "whole" }
func (whole) NewDecoder([]string) coerce.Decoder { return whole{} }
func (whole) Decode(r *coerce.Record, _ *coerce.Writer) error {
	return coerce.Rejectf(coerce.Malformed, "%d bytes", len(r.Value))
}

// counted wraps a port, and keeps released types in maps.
type counted struct {
	handler.Target
	acks    map[handler.Try]handler.Ack
	seen    map[handler.Ack]bool
	parts   map[offsets.Part]bool
	columns map[coerce.Column]bool
	origins map[coerce.Origin]bool
	counts  map[offsets.Counts]bool
	traits  map[audit.Traits]bool
	filters map[status.RejectFilter]bool
}

func (c *counted) Insert(ctx context.Context, in handler.Insert) (handler.Ack, error) {
	if in.Token != dedup.Token(in.Batch, in.Attempt, in.Shard) {
		return handler.Ack{}, &handler.ConfigError{Err: errors.New("an unknown token")}
	}
	ack, err := c.Target.Insert(ctx, in)
	c.acks[in.Try] = ack
	return ack, err
}

// Load runs a pipeline, steers it, and looks at it.
func Load(ctx context.Context, tables clickhouse.Config, brokers kafka.Config, observer handler.Observer) (status.Status, error) {
	db, err := clickhouse.Open(tables, "orders", slog.Default())
	if err != nil {
		return status.Status{}, err
	}
	defer db.Close()
	client, err := kafka.Open(brokers, "program", slog.Default())
	if err != nil {
		return status.Status{}, err
	}
	defer client.Close()
	codec, err := coerce.NewCodec(whole{}, coerce.Options{OnBadValue: coerce.OnBadReject})
	if err != nil {
		return status.Status{}, err
	}
	p := handler.Pipeline{
		Options: handler.Options{Pipeline: "orders", Topics: []string{"orders"}, OnDoubt: handler.DoubtHalt},
		Codec:   codec, Kafka: client, Store: db.Store(), DeadLetters: db.DeadLetters(), History: db.History(),
		Target:  &counted{Target: db.Target(), acks: map[handler.Try]handler.Ack{}},
		Runtime: host.Runtime{}, Observer: observer, Log: slog.Default(),
	}
	agree := func(handler.Change) error { return nil }
	if halt, ok := errors.AsType[*offsets.Halt](p.Run(ctx)); ok && halt.Kind == offsets.HaltDoubt {
		_, err = p.Resolve(ctx, handler.ResolveRequest{Remedy: handler.Replay}, agree)
	}
	_, resetErr := p.Reset(ctx, handler.ResetRequest{To: handler.Point{Kind: handler.Earliest}}, agree)
	_, redriveErr := p.Redrive(ctx)
	auditor := audit.Auditor{Pipeline: "orders", Codec: codec, Kafka: client, Store: p.Store, Target: db.Audited(), DeadLetters: p.DeadLetters}
	_, auditErr := auditor.Run(ctx, audit.Request{})
	viewer := status.Viewer{Pipeline: "orders", Store: p.Store, Archive: db.Archive("orders"), Kafka: client}
	s, statusErr := viewer.Status(ctx)
	return s, errors.Join(err, resetErr, redriveErr, auditErr, statusErr)
}
