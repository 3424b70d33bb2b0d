package clickhouse

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/settings"
)

// checkSettings checks that the server takes the settings of an insert, and that the
// user's profile lets each do its job.
func (t *target) checkSettings(ctx context.Context, s *conn.Session, sh *shape, r *report) error {
	deadline := cmp.Or(t.cfg.InsertDeadline, time.Hour)
	barred := sh.barred(deadline)
	if len(barred) > 0 {
		r.add("settings", Unsafe, "", "this user may not change %s to what the promise rests on: take readonly, or the constraint, out of its profile",
			strings.Join(barred, ", "))
		return nil
	}
	given, safeguards := s.Dialer.DSNSettings.With(t.cfg.Settings), settings.Safeguards()
	for _, name := range slices.Sorted(maps.Keys(safeguards)) {
		if given[name] != "" && given[name] != safeguards[name] {
			r.add("settings", Warning, "", "the setting %s is ignored, since the promise rests on its being %s: remove it", name, safeguards[name])
		}
	}
	for _, table := range sh.keepers() {
		if table.asynchronous() {
			r.add("settings", Warning, "ALTER TABLE "+table.name.Typed()+" MODIFY SETTING async_insert = 0",
				"%s has async_insert, which beats a query's own. sluice has its blocks written at once all the same, and waits for each", table.name)
		}
	}
	err := s.Beside(ctx, func(s *conn.Session) error {
		return s.Exec(ctx, conn.Query{SQL: "SELECT 1", Forced: t.rowSettings(sh, deadline, settings.Tokened("a token"))})
	})
	if fault.Rejected(err) {
		whose := "a SLUICE_CLICKHOUSE_SETTING_"
		if len(t.cfg.Settings) == 0 {
			whose = "a setting of the inserts"
		}
		r.add("settings", Unsafe, "", "%s is refused: %v", whose, err)
		return nil
	}
	r.pass("settings", "the server takes the settings of the inserts")
	return err
}

// barred lists the settings that the promise rests on, but that the user's profile
// keeps from the value that they need.
func (sh *shape) barred(deadline time.Duration) []string {
	needed := settings.Exact().With(settings.OneBlock(), settings.Tokened("a token"), settings.Computed(), settings.Fenced(deadline))
	maps.DeleteFunc(needed, func(name, _ string) bool { return settings.Safeguards()[name] != "" })
	needed["readonly"] = "0"
	for _, t := range sh.keepers() {
		if t.replicated() {
			needed["insert_keeper_max_retries"] = "0"
		}
		if t.asynchronous() {
			needed["async_insert_max_data_size"] = "1"
		}
	}
	var barred []string
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		s, known := sh.peer.Settings[name]
		got := s.Nearest(needed[name])
		switch {
		case !known:
		case name == "readonly":
			if s.Value != "0" {
				barred = append(barred, name)
			}
		case name == "max_execution_time" || name == "receive_timeout":
			// An insert may be cut off sooner, but never later.
			limit, _ := time.ParseDuration(got + "s")
			if limit <= 0 || limit > deadline {
				barred = append(barred, name)
			}
		case got != needed[name]:
			barred = append(barred, name)
		}
	}
	return barred
}

func (t *table) asynchronous() bool {
	_, all, _ := t.clauses.Cut("SETTINGS")
	return slices.ContainsFunc(all.Items(), func(item lex.Tokens) bool {
		return item.At(0).Text == "async_insert" && item.At(2).Text != "0" && item.At(2).Text != "false"
	})
}
