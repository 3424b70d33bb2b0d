package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// logTables are the logs that a server keeps, unless its options say NoLogs.
func logTables() []string { return []string{"query_log", "part_log"} }

func logsXML(options ClickHouseOptions) string {
	if options.NoLogs {
		return ""
	}
	var xml strings.Builder
	for _, log := range logTables() {
		fmt.Fprintf(&xml, "<%[1]s><database>system</database><table>%[1]s</table></%[1]s>", log)
	}
	return xml.String()
}

// setLogsAside moves the files of the library's logs to where logRestoration's statements look for them.
func setLogsAside(data string) {
	for _, log := range logTables() {
		old := filepath.Join(data, "data", "system", "old_"+log)
		_ = os.RemoveAll(old)
		_ = os.Rename(filepath.Join(data, "data", "system", log), old)
	}
}

// logRestoration returns the statements with which the library, at its next start, takes up the logs that were set
// aside. Their parts are linked and not copied, so a long run's restarts stay quick.
func (c *ClickHouse) logRestoration() (string, error) {
	var statements strings.Builder
	for i, log := range logTables() {
		if _, err := c.send("", "SYSTEM FLUSH LOGS "+log); err != nil {
			return "", err
		}
		create, err := c.send("", "SELECT create_table_query FROM system.tables WHERE database = 'system' AND name = '"+log+"' FORMAT RawBLOB")
		definition, found := strings.CutPrefix(create, "CREATE TABLE system."+log)
		if !found {
			return "", errors.Join(errors.New("the server has no "+log), err)
		}
		fmt.Fprintf(&statements, "ATTACH TABLE system.old_%[1]s UUID '11111111-1111-1111-1111-11111111111%[2]d'%[3]s; SYSTEM FLUSH LOGS %[1]s; "+
			"ALTER TABLE system.%[1]s ATTACH PARTITION ALL FROM system.old_%[1]s; DETACH TABLE system.old_%[1]s; ", log, i, definition)
	}
	return statements.String(), nil
}
