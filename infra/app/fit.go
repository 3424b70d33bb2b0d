package app

import (
	"strconv"

	"github.com/dustin/go-humanize"

	"sluice/infra/config"
	"sluice/infra/host"
)

// Fit lowers the defaults that a container's memory cannot hold.
func Fit(memory host.Memory) config.Values {
	fitted, catalog := config.Values{}, config.NewCatalog()
	for name, most := range map[string]int{"BATCH_BYTES": memory.BatchBytes(), "KAFKA_PREFETCH_BYTES": memory.PrefetchBytes(), "MEMORY_BUDGET": 2 * memory.BatchBytes()} {
		setting, _ := catalog.Find(name)
		if usual, err := humanize.ParseBytes(setting.Default); err == nil && most > 0 && uint64(most) < usual {
			fitted[name] = strconv.Itoa(max(most, humanize.MiByte))
		}
	}
	return fitted
}
