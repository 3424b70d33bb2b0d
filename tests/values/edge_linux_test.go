package values_test

import (
	"os"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/tests/testbed"
)

// A payload lies in librdkafka's memory, where the next byte may not be mapped. Here
// it is not, and the slices even claim room beyond it.
func TestNothingIsReadPastAPayload(t *testing.T) {
	t.Parallel()
	const end = 1 << 20
	memory, err := syscall.Mmap(-1, 0, end+os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Munmap(memory)) }()
	require.NoError(t, syscall.Mprotect(memory[end:], syscall.PROT_NONE))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))

	strings := container{columns: []string{"v LowCardinality(String)", "w String", "_key LowCardinality(String)", "_headers Map(String, String)"}}
	for _, e := range expanders(t) {
		var more testbed.Settings
		if e.settings["FORMAT"] == "raw" {
			more = testbed.Settings{"COLUMN_PATHS": "v=_content,w=_content"}
		}
		builder, message := openBuilder(t, e, strings, more), e.write(2)
		cuts := min(200, end/len(message), len(message))
		for size := len(message) - cuts; size <= len(message); size++ {
			payload := memory[end-size : end]
			copy(payload, message)
			record := coerce.Record{Key: payload, Value: payload, Headers: []coerce.Header{{Key: payload, Value: payload}}}
			require.NoError(t, builder.Add([]coerce.Record{record, record}))
		}
		require.Positive(t, builder.Rows(), e.name)
	}
}
