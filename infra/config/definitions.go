package config

// Definitions says where pipelines are defined, beside Nacos.
type Definitions struct {
	File   string `envconfig:"CONFIG" desc:"A YAML or JSON file that defines pipelines. A worker runs them all, or the one that PIPELINE names."`
	Stored bool   `envconfig:"CONFIG_STORED" default:"false" desc:"Read the definitions that sluice apply stored, also beside a file or Nacos. They are read anyway when the DSN is set, and TOPICS, TABLE, CONFIG and NACOS_DATA_ID are not."`
}
