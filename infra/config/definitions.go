package config

import (
	"reflect"

	"sluice/coerce"
)

// Definitions says where pipelines are defined, beside Nacos.
type Definitions struct {
	File   string `envconfig:"CONFIG" desc:"A YAML or JSON file that defines pipelines. A worker runs them all, or the one that PIPELINE names."`
	Stored bool   `envconfig:"CONFIG_STORED" default:"false" desc:"Read the definitions that sluice apply stored, also beside a file or Nacos. They are read anyway when the DSN is set, and TOPICS, TABLE, CONFIG and NACOS_DATA_ID are not."`
}

// IsByColumn says that the setting has a value for each of some columns.
func (s Setting) IsByColumn() bool {
	return s.typ == reflect.TypeFor[coerce.ByColumn]() || s.typ == reflect.TypeFor[coerce.BadValueMode]()
}

// ToList is what it takes to see all pipelines. With definitions, any of their targets meets it.
func ToList() Needs { return Needs{"CLICKHOUSE_DSN"} }
