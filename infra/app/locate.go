package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
)

// Locate finds the state database of a pipeline that is known by its name alone,
// and sets that in the settings. It leaves any other settings as they are.
func (p *Process) Locate(ctx context.Context, settings *config.Settings) error {
	name := settings.Options.Pipeline
	if name == "" || fixesHome(settings) {
		return nil
	}
	db, err := clickhouse.Open(settings.ClickHouse, name, p.Log)
	if err != nil {
		return err
	}
	defer db.Close()
	homes, err := Patiently(ctx, func() ([]clickhouse.Home, error) {
		return findHomes(ctx, db, true, func(home clickhouse.Home) bool { return home.Pipeline == name })
	})
	var databases []string
	for _, home := range homes {
		databases = append(databases, home.Database)
	}
	if len(databases) > 1 {
		return &handler.ConfigError{Err: fmt.Errorf("a pipeline %q has state in each of %s: set SLUICE_STATE_DATABASE to the one that you mean",
			name, strings.Join(databases, ", "))}
	} else if len(databases) == 1 {
		settings.ClickHouse.StateDatabase = databases[0]
	}
	return err
}

// fixesHome says that the settings leave no doubt about the state database.
func fixesHome(settings *config.Settings) bool {
	return settings.ClickHouse.Table != "" || settings.ClickHouse.StateDatabase != ""
}

// findHomes looks in the state database and, if that has none and it may, in all others.
func findHomes(ctx context.Context, db *clickhouse.DB, anywhere bool, wanted func(clickhouse.Home) bool) ([]clickhouse.Home, error) {
	unwanted := func(home clickhouse.Home) bool { return !wanted(home) }
	homes, err := db.Pipelines(ctx)
	if homes = slices.DeleteFunc(homes, unwanted); err != nil || len(homes) > 0 || !anywhere {
		return homes, err
	}
	homes, err = db.PipelinesAnywhere(ctx)
	return slices.DeleteFunc(homes, unwanted), err
}
