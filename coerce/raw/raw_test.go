package raw_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/raw"
)

func TestTheMessageIsNeverDroppedInSilence(t *testing.T) {
	text := func(paths coerce.ByColumn, columns ...string) string {
		return formattest.New(t, raw.Format{}, coerce.Options{Paths: paths}, columns...).Text(t, []byte("\xff\x00"))
	}
	require.Equal(t, "\xff\x00|∅", text(nil, "_content", "note"))
	require.Equal(t, "\xff\x00|∅", text(nil, "body", "_key"))
	require.Equal(t, "∅|\xff\x00", text(coerce.ByColumn{"body": "_content"}, "note", "body"))
	require.Contains(t, text(nil, "body", "note"), "body=_content")
}
