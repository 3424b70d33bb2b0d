package when

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (t Time) String() string {
	layout := "2006-01-02T15:04:05.999999999"
	if t.Zoned {
		layout += "Z"
	}
	return time.Unix(t.Seconds, int64(t.Nanos)).UTC().Format(layout)
}

func TestFormsThatHaveOneMeaning(t *testing.T) {
	for want, forms := range map[string][]string{
		"2031-02-03T00:00:00": {
			"2031-02-03", "2031/02/03", "2031.2.3", " 2031-2-3 ", "3 Feb 2031", "03-Feb-2031", "03-FEB-2031", "Feb 3, 2031",
			"Monday, February 3rd, 2031", "2031-Feb-03", "3. February 2031", "Feb 3, 2031 12:00 AM",
		},
		"2031-02-03T16:05:00": {"2031-02-03 16:05", "2031-02-03T16:05", "2031/2/3 4:05 pm", "Feb 3, 2031 at 4:05\u202fPM"},
		"2031-02-03T04:05:06": {"2031-02-03 04:05:06", "20310203T040506", "2031-02-03_04:05:06", "Mon Feb  3 04:05:06 2031"},
		"2031-02-03T04:05:06Z": {
			"2031-02-03t04:05:06z", "2031-02-03 04:05:06+00", "2031-02-03 04:05:06 UTC", "2031-02-03T09:35:06+0530",
			"2031-02-02T20:05:06-08:00", "20310203T040506Z", "2031-02-03 05:05:06 +0100 CET m=+0.01", "2031-02-03 07:05:06 +0300 +03",
			"2031-02-03T05:05:06+01:00[Europe/Paris]", "Mon, 03 Feb 2031 04:05:06 GMT", "Sun, 02 Feb 2031 21:05:06 -0700",
			"03/Feb/2031:05:05:06 +0100", "Mon Feb  3 04:05:06 UTC 2031", "Mon Feb 03 04:05:06 +0000 2031",
			"Mon Feb 03 2031 05:05:06 GMT+0100 (Central European Standard Time)", "Monday, 03-Feb-2031 04:05:06 GMT",
		},
		"2031-02-03T04:05:06.789":        {"2031-02-03 04:05:06,789", "03-Feb-2031 04:05:06.789"},
		"2031-02-03T04:05:06.123456789Z": {"2031-02-03T04:05:06.1234567899Z"},
		"2017-01-01T00:00:00Z":           {"2016-12-31T23:59:60Z"},
	} {
		for _, form := range forms {
			got, ok := Parse(form)
			require.True(t, ok, form)
			require.Equal(t, want, got.String(), form)
		}
	}
}

func TestFormsThatAreAmbiguousOrImpossible(t *testing.T) {
	for _, form := range []string{
		"", "03/04/2031", "25/12/2031", "3.4.2031", "03-04-31", "31-02-03", "3 Feb 31", "Feb 3 04:05:06", "Feb 2031", "2031-02", "2031-02/03",
		"2031-02-30", "2100-02-29", "2031-04-31", "2031-13-01", "0000-00-00 00:00:00", "2031-02-03 24:00:00", "2031-02-03 04:60:00",
		"2031-02-03 04:05:60", "2031-02-03 04:05:06 CST", "2031-02-03 04:05:06+25:00", "2031-02-03 04:05:06 +01 +02", "2031-02-03 13:00 PM",
		"2031-02-03T", "2031-02-031", "2031-02-03 04:05:067", "2031-02-03 04:05:06.", "2031-02-03 04:05:06 Europe/Oslo", "3 Feb Mar 2031",
		"2031-02-03 04:05:06Z+01:00", "2031-02-03 04:05:06 +01:00 UTC",
	} {
		_, ok := Parse(form)
		require.False(t, ok, form)
	}
}

func TestEveryDayAgreesWithTheStandardLibrary(t *testing.T) {
	for day := time.Date(1599, 1, 1, 1, 2, 3, 0, time.UTC); day.Year() < 2401; day = day.AddDate(0, 0, 1) {
		if got, ok := Parse(day.Format(time.RFC3339)); !ok || got.Seconds != day.Unix() {
			t.Fatalf("%v was read as %v, %v", day, got, ok)
		}
	}
}

func TestLayouts(t *testing.T) {
	for _, c := range []struct{ layout, text, want string }{
		{"%d/%m/%Y", "03/04/2031", "2031-04-03T00:00:00"},
		{"%m/%d/%Y %I:%M %p", "3/4/2031 5:06 PM", "2031-03-04T17:06:00"},
		{"%d.%m.%Y|%d.%m.%Y %T.%f", "03.04.2031 05:06:07.25", "2031-04-03T05:06:07.25"},
		{"%y%m%d", "310403", "2031-04-03T00:00:00"},
		{"02/01/2006 15:04 -0700", "03/04/2031 05:06 +0100", "2031-04-03T04:06:00Z"},
		{"%d/%m/%YT%TZ", "03/04/2031T05:06:07Z", "2031-04-03T05:06:07Z"},
		{"%d/%m/%Y %Z", "03/04/2031 UTC", "2031-04-03T00:00:00Z"},
		{"%d/%m/%Y %Z", "03/04/2031 CST", ""},
		{"%d/%m/%Y %Z", "03/04/2031 GMT+3", ""},
		{"%d/%m/%Y", "30/02/2031", ""},
	} {
		layouts, err := NewLayouts(c.layout)
		require.NoError(t, err)
		got, ok := layouts.Parse(c.text)
		require.Equal(t, c.want != "", ok, c)
		require.True(t, !ok || got.String() == c.want, "%v gave %v", c, got)
	}
	for _, layout := range []string{"%d/%m", "dd/MM/yyyy", "%Q", "%", ""} {
		_, err := NewLayouts(layout)
		require.Error(t, err, layout)
	}
}

func TestZonesAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, name := range []string{"Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"} {
		zone, err := LoadZone(name)
		require.NoError(t, err)
		at := int64(0)
		for i := range 20_000 {
			// Runs of close times are what the remembered offset serves.
			if at += 1800 * random.Int64N(100); i%500 == 0 {
				at = random.Int64N(6e9) - 2e9
			}
			_, offset := time.Unix(at, 0).In(zone.location).Zone()
			wall := at + int64(offset)
			first, ok := zone.Instant(wall)
			if zone.Wall(at) != wall || !ok || first > at || zone.Wall(first) != wall {
				t.Fatalf("%s at %d: the wall time %d gave %d, %v", name, at, wall, first, ok)
			}
		}
	}
}

func TestZonesThatDependOnTheMachineAreRefused(t *testing.T) {
	for _, name := range []string{"Local", "localtime", "Mars/Olympus", "+25"} {
		_, err := LoadZone(name)
		require.Error(t, err, name)
	}
}
