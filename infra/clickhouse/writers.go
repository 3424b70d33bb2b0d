package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
)

// warnOfWindows says what each window that a mend would set does to the table's other
// writers. With fix it also logs that, since the report comes after the mend.
func (t *target) warnOfWindows(ctx context.Context, s *conn.Session, sh *shape, r *report, fix bool) error {
	for _, table := range sh.keepers() {
		checked := &report{}
		if table.checkWindow(checked); checked.findings[0].SQL == "" {
			continue
		}
		seen, err := otherWriters(ctx, s, sh, table.name)
		if err != nil {
			return err
		}
		message := fmt.Sprintf("a window on %s holds for every writer: an insert with no token of its own is dropped, with no error, if it equals an earlier one. "+
			"A program that may send equal inserts must set insert_deduplicate = 0 (from 26.2, deduplicate_insert = 'disable'), "+
			"or give each an insert_deduplication_token. %s", table.name, seen)
		r.add("writers", Warning, "", "%s", message)
		if fix {
			t.log.Warn(message, "check", "writers", "server", s.Address)
		}
	}
	return nil
}

// otherWriters names, in a sentence, the views and the clients that write to a table.
func otherWriters(ctx context.Context, s *conn.Session, sh *shape, name quote.Table) (string, error) {
	views, err := attachedFeeders(ctx, s)
	if err != nil {
		return "", err
	}
	var writers []string
	for _, view := range views {
		if view.isView() && view.destination() == name && !slices.Contains(sh.watched(), view.name) {
			writers = append(writers, "the view "+view.name.String())
		}
	}
	// The log's tables include those that were read. A user who may not flush sees it a little late.
	_ = s.Beside(ctx, func(s *conn.Session) error { return s.Exec(ctx, conn.Query{SQL: "SYSTEM FLUSH LOGS"}) })
	err = s.Beside(ctx, func(s *conn.Session) error {
		clients, err := s.Texts(ctx, conn.Query{Long: true, SQL: "SELECT concat('the user ', user, ' (', " +
			"multiIf(client_name != '', client_name, http_user_agent != '', http_user_agent, toString(interface)), ' at ', " +
			"replaceOne(toString(address), '::ffff:', ''), ', inserts: ', toString(count()), ')') FROM " + everywhere(s, "system.query_log") +
			" WHERE event_date >= today() - 7 AND type = 'QueryFinish' AND query_kind = 'Insert' AND NOT startsWith(query_id, 'sluice-') " +
			"AND has(tables, " + Literal(name.Typed()) + ") AND (notEmpty(views) OR " +
			"position(extract(query, " + Literal(`(?is)^(.*?\bINTO\b.*?)(?:\bSELECT\b|$)`) + "), " + Literal(name.Name) + ") > 0) " +
			"GROUP BY user, client_name, http_user_agent, interface, address ORDER BY count() DESC LIMIT 10"})
		writers = append(writers, clients...)
		return err
	})
	blind := ""
	if fault.Rejected(err) {
		blind, err = " Clients cannot be seen without system.query_log, and the grant to read it.", nil
	}
	if len(writers) == 0 {
		return strings.TrimSuffix("No other writer was seen."+blind, "."), err
	}
	return strings.TrimSuffix("Its other writers: "+strings.Join(writers, "; ")+"."+blind, "."), err
}
