package cli

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/coerce"
	"sluice/handler/preview"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
)

// The most that a preview's text shows of a message. With --json it has all.
const (
	previewBytes = 400
	previewRows  = 3
)

type previewReport struct {
	// Table is empty where the sample was read into the one that CreateTable makes.
	Table         string           `json:"table,omitempty"`
	CreateTable   string           `json:"create_table,omitempty"`
	Records       int              `json:"records"`
	Rows          int              `json:"rows"`
	Rejected      int              `json:"rejected"`
	Empty         int              `json:"empty"`
	UnknownFields int              `json:"unknown_fields"`
	Reasons       []preview.Reason `json:"reasons"`
	Changed       map[string]int   `json:"changed,omitempty"`
	Filtered      int              `json:"filtered,omitempty"`
	Losses        []coerce.Loss    `json:"inexact_values,omitempty"`
	coerce.Gaps
	Schemas    []coerce.SchemaNote `json:"schema_notes,omitempty"`
	NewColumns []string            `json:"new_columns,omitempty"`
	Messages   []previewMessage    `json:"messages"`

	transformed, serverless bool
}

type previewMessage struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Offset    int64         `json:"offset"`
	Timestamp time.Time     `json:"timestamp,omitzero"`
	Key       *previewData  `json:"key"`
	Value     *previewData  `json:"value"`
	Held      int           `json:"rows_in_message"`
	Rows      []preview.Row `json:"rows"`
	Filtered  bool          `json:"filtered,omitempty"`
	Cause     coerce.Cause  `json:"cause,omitempty"`
	Column    string        `json:"column,omitempty"`
	Reason    string        `json:"reason,omitempty"`
}

// previewData is a key or a value: as text where it is that, and else in base64.
type previewData struct {
	Text   string `json:"text,omitempty"`
	Base64 string `json:"base64,omitempty"`
	raw    string
}

func newPreviewData(b []byte) *previewData {
	switch {
	case b == nil:
		return nil
	case utf8.Valid(b):
		return &previewData{Text: string(b), raw: string(b)}
	}
	return &previewData{Base64: base64.StdEncoding.EncodeToString(b), raw: string(b)}
}

func newPreviewReport(found preview.Report, settings *config.Settings) previewReport {
	r := previewReport{
		Records: found.Records, Rows: found.Rows, Rejected: found.Rejected, Empty: found.Empty, UnknownFields: found.UnknownFields,
		Reasons: append([]preview.Reason{}, found.Reasons...), Changed: found.Changed, Messages: []previewMessage{},
		Filtered: found.Filtered, Losses: found.Losses, Gaps: found.Gaps, Schemas: found.Schemas,
		serverless: settings.ClickHouse.DSN == "",
	}
	if found.Table != nil {
		r.Table, r.transformed = found.Table.Name, found.Table.Transformed
	}
	if found.Proposal != nil {
		r.CreateTable = clickhouse.CreateTable(settings.ClickHouse, found.Proposal)
	}
	for _, column := range found.NewColumns {
		r.NewColumns = append(r.NewColumns, column.Name+" "+column.Type)
	}
	for _, m := range found.Messages {
		shown := previewMessage{
			Topic: m.Record.Topic, Partition: m.Record.Partition, Offset: m.Record.Offset,
			Key: newPreviewData(m.Record.Key), Value: newPreviewData(m.Record.Value), Held: m.Held, Rows: m.Rows, Filtered: m.Filtered,
		}
		if m.Record.TimestampMs >= 0 && m.Record.TimestampMs < time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() {
			shown.Timestamp = time.UnixMilli(m.Record.TimestampMs).UTC()
		}
		if m.Reject != nil {
			shown.Cause, shown.Column, shown.Reason = m.Reject.Cause, m.Reject.Column, m.Reject.Reason
		}
		r.Messages = append(r.Messages, shown)
	}
	return r
}

func (r previewReport) draw(p *page) {
	if r.Records == 0 {
		p.line("The topics hold no message from that start on. To see the last ones, run: sluice preview --from latest")
		return
	}
	for _, m := range r.Messages {
		m.draw(p)
		p.line("")
	}
	r.drawSummary(p)
	switch {
	case r.CreateTable != "":
		p.line("")
		p.line("This table would hold the sample. Check its types and its order, and then create it:")
		p.line("")
		p.block("", r.CreateTable)
	case r.Table == "":
		p.line("No message gave a field, so there is no table to propose. Check SLUICE_FORMAT.")
	}
}

func (r previewReport) drawSummary(p *page) {
	rows := count(int64(r.Rows), "row")
	if r.transformed {
		rows += " before the transform"
	}
	p.line("Sample of %s: %s, %s rejected, %s empty, %s.", count(int64(r.Records), "message"), rows,
		number(int64(r.Rejected)), number(int64(r.Empty)), count(int64(r.UnknownFields), "unknown field"))
	for _, reason := range r.Reasons {
		p.line("  %s rejected as %s, such as: %s", number(int64(reason.Count)), causeIn(reason.Cause, reason.Column), reason.Example)
	}
	for _, column := range slices.Sorted(maps.Keys(r.Changed)) {
		p.line("  %s replaced in column %s", count(int64(r.Changed[column]), "bad value"), column)
	}
	if r.Filtered > 0 {
		p.line("  %s left out by SLUICE_MATCH", count(int64(r.Filtered), "message"))
	}
	for _, loss := range r.Losses {
		p.line("  %s in column %s: %s", count(int64(loss.Values), "value"), loss.Column, loss.Kind.Advice())
	}
	for _, gap := range r.Sentences() {
		p.line("  %s", gap)
	}
	for _, note := range r.Schemas {
		p.line("  %s", note.Text)
	}
	if len(r.NewColumns) > 0 {
		p.line("  These columns would be added: %s", strings.Join(r.NewColumns, ", "))
	}
	if r.serverless && r.Rows > 0 {
		p.line("To see the rows' values, set SLUICE_CLICKHOUSE_DSN.")
	}
}

func (m previewMessage) draw(p *page) {
	if m.Timestamp.IsZero() {
		p.line("%s/%d offset %d", m.Topic, m.Partition, m.Offset)
	} else {
		p.line("%s/%d offset %d, %s", m.Topic, m.Partition, m.Offset, instant(m.Timestamp))
	}
	if m.Key != nil {
		p.line("  key:     %s", clipped(m.Key.raw))
	}
	if m.Value == nil {
		p.line("  message: none (a tombstone)")
	} else {
		p.line("  message: %s", clipped(m.Value.raw))
	}
	switch {
	case m.Cause != "":
		p.line("  rejected as %s: %s", causeIn(m.Cause, m.Column), m.Reason)
	case m.Filtered:
		p.line("  left out by SLUICE_MATCH")
	case m.Held == 0:
		p.line("  skipped: it holds no row")
	case m.Rows == nil:
		p.line("  %s", count(int64(m.Held), "row"))
	case len(m.Rows) == 0:
		p.line("  filtered out by the transform")
	default:
		m.drawRows(p)
	}
}

func (m previewMessage) drawRows(p *page) {
	for i, row := range m.Rows[:min(len(m.Rows), previewRows)] {
		p.line("  row %d:", i+1)
		var lines [][]string
		for _, v := range row {
			text := "NULL"
			if v.Text != nil {
				text = clipped(*v.Text)
			}
			lines = append(lines, []string{v.Column, v.Type, text})
		}
		p.table("    ", lines)
	}
	if len(m.Rows) > previewRows {
		p.line("  and more: the message holds %s (--json shows up to %d)", count(int64(m.Held), "row"), preview.MaxRows)
	}
}

func causeIn(cause coerce.Cause, column string) string {
	if column == "" {
		return string(cause)
	}
	return string(cause) + " in column " + column
}

func clipped(text string) string {
	if len(text) <= previewBytes {
		return text
	}
	end := previewBytes
	for end > previewBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "… (" + count(int64(len(text)), "byte") + ")"
}
