package blame

import "sluice/coerce"

// Sift halves a block between its messages, until each piece passes or is one message. So, unlike Search, it runs
// every row that passes exactly once, and has no bound. try says whether the server refused a piece.
func Sift(block *coerce.Block, try func(piece *coerce.Block, alone bool) (refused bool, err error)) error {
	var firstRows, rows []int
	for row := range block.Rows() {
		at, before := block.Origin(row), block.Origin(max(0, row-1))
		if row == 0 || at.Offset != before.Offset || at.Partition != before.Partition || at.Topic != before.Topic {
			firstRows = append(firstRows, row)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return nil
	}
	refused, err := try(block, len(firstRows) == 1)
	if err != nil || !refused || len(firstRows) == 1 {
		return err
	}
	middle := firstRows[len(firstRows)/2]
	if err := Sift(block.Select(rows[:middle]), try); err != nil {
		return err
	}
	return Sift(block.Select(rows[middle:]), try)
}
