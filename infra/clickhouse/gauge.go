package clickhouse

import (
	"encoding/binary"

	"sluice/offsets"
)

// defined spells each table and view that an insert reaches, for a gauge.
func (sh *shape) defined() []offsets.Definition {
	definitions := make([]offsets.Definition, len(sh.tables))
	for i, t := range sh.tables {
		d := offsets.Definition{Table: t.name.String(), Version: t.metadataVersion, Server: digest(sh.peer.UUID), UUID: t.uuid, Modified: t.modified}
		head, _, _ := t.definition.Cut("(")
		body := t.definition.Inside()
		texts := []string{head.String()}
		for _, item := range body.Items() {
			if item.At(0).Quote == 0 {
				texts = append(texts, item.String())
			} else {
				d.Columns = binary.LittleEndian.AppendUint32(d.Columns, uint32(hash(item.String())))
			}
		}
		tail := t.definition[min(len(t.definition), len(head)+len(body)+2):]
		if t.replicated() {
			// The engine's arguments name the replica. Its path is in the window's id.
			_, tail, _ = tail.Cut(")")
		}
		d.Text = hash(append(texts, tail.String())...)
		if t.isView() {
			d.Feeds = feeds(t, map[*table]bool{})
		}
		definitions[i] = d
	}
	return definitions
}

// feeds names the tables that keep tokens, from this one downwards.
func feeds(t *table, seen map[*table]bool) (names []string) {
	if t == nil || seen[t] {
		return nil
	}
	seen[t] = true
	if t.keepsTokens() {
		names = append(names, t.name.String())
	}
	for _, next := range append([]*table{t.into}, t.readers...) {
		names = append(names, feeds(next, seen)...)
	}
	return names
}
