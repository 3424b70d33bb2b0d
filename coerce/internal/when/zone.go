package when

import (
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // an image may have no zones of its own
)

// Zone turns instants into wall times and back. Its zero value is UTC. It keeps
// the last offset that it looked up, so each goroutine needs its own copy.
type Zone struct {
	location *time.Location
	// offset holds for the instants in [from, to).
	offset, from, to int64
}

// LoadZone finds a zone by its IANA name, or by an offset such as +05:30.
func LoadZone(name string) (Zone, error) {
	if name == "" || name == "UTC" || name == "Etc/UTC" {
		return Zone{}, nil
	}
	p := parts{rest: name}
	if p.take("+-") && p.offsetAfter(name[0]) && p.rest == "" {
		return Zone{location: time.FixedZone(name, int(p.offset))}, nil
	}
	location, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		return Zone{}, fmt.Errorf("%q is not a time zone such as Europe/Oslo, UTC or +05:30", name)
	}
	return Zone{location: location}, nil
}

// String is the zone's name.
func (z *Zone) String() string { return z.location.String() }

// Wall returns what the zone's clocks show at an instant.
func (z *Zone) Wall(instant int64) int64 {
	if z.location != nil && (instant < z.from || instant >= z.to) {
		z.lookUp(instant)
	}
	return instant + z.offset
}

func (z *Zone) lookUp(instant int64) {
	t := time.Unix(instant, 0).In(z.location)
	_, offset := t.Zone()
	from, to := t.ZoneBounds()
	z.offset, z.from, z.to = int64(offset), math.MinInt64, math.MaxInt64
	if !from.IsZero() {
		z.from = from.Unix()
	}
	if !to.IsZero() {
		z.to = to.Unix()
	}
}

// Instant returns when the zone's clocks show a time: the first time, where they
// show it twice. It is false where they skip it.
func (z *Zone) Instant(wall int64) (int64, bool) {
	if z.location == nil {
		return wall, true
	}
	for _, near := range [...]int64{wall - Day, wall + Day} {
		if instant := wall - (z.Wall(near) - near); z.Wall(instant) == wall {
			return instant, true
		}
	}
	return 0, false
}
