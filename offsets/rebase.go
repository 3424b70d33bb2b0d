package offsets

// Place is where the live lane goes on in another cluster's copy of a partition.
type Place struct {
	Start
	// Tail and TimestampMs are those of the records before it, where they are known.
	Tail        Tail
	TimestampMs int64
}

// Rebase moves the live lane to another cluster, whose offsets are others. All that is
// known of the old ones is forgotten, and what precedes a place counts as loaded by
// another. It returns what lanes give up.
func (s *State) Rebase(source Source, topics []string, topicID func(topic string) string, places map[Key]Place) (lost []Range) {
	for _, p := range s.Partitions {
		lost = append(lost, s.Adopt(p.Key, "", false)...)
	}
	s.Reconfigure(source, topics, func(string) bool { return true }, topicID)
	for key, place := range places {
		p := s.Add(key, topicID(key.Topic))
		place.Inherited = !place.Floating
		p.Enrol(place.Start)
		c := p.Cursors[Live]
		c.Tail, c.TimestampMs = place.Tail, place.TimestampMs
		p.setCursor(Live, c)
	}
	return lost
}
