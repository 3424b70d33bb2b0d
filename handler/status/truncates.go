package status

import (
	"context"
	"fmt"
)

// TruncateArchive is an Archive that can find the truncates of a source database.
type TruncateArchive interface {
	// Truncates returns each topic's latest open dead letter that is one, without its value.
	Truncates(ctx context.Context) ([]Sample, error)
}

// addTruncates notes those that no person has dealt with.
func (v *Viewer) addTruncates(ctx context.Context, s *Status) error {
	archive, ok := v.Archive.(TruncateArchive)
	if !ok {
		return nil
	}
	letters, err := archive.Truncates(ctx)
	for _, l := range letters {
		s.Notes = append(s.Notes, fmt.Sprintf("%s offset %d: %s. Then end this note with: sluice dead-letters --cause bad_value --discard", l.Key, l.Offset, l.Reason))
	}
	return err
}
