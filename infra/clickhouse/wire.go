package clickhouse

import "github.com/ClickHouse/ch-go/proto"

// wireColumn is a column's Native bytes, which are sent as they are.
type wireColumn struct {
	name, typ string
	data      [][]byte
}

// wireBlock is a block as it goes to the server.
type wireBlock struct {
	rows    int
	columns []wireColumn
}

// gate holds a block back: the driver sees no rows until it is let through.
type gate struct {
	rows int
	// open says that the server has asked for the block.
	open bool
}

func (b wireBlock) input(g *gate) proto.Input {
	input := make(proto.Input, len(b.columns))
	for i, c := range b.columns {
		input[i] = proto.InputColumn{Name: c.name, Data: gatedColumn{c, g}}
	}
	return input
}

// gatedColumn is a proto.ColInput.
type gatedColumn struct {
	wireColumn
	gate *gate
}

func (c gatedColumn) Type() proto.ColumnType { return proto.ColumnType(c.typ) }
func (c gatedColumn) Rows() int              { return c.gate.rows }

// Infer is how the driver passes on the server's request for the block.
func (c gatedColumn) Infer(proto.ColumnType) error {
	c.gate.open = true
	return nil
}

func (c gatedColumn) EncodeColumn(b *proto.Buffer) {
	for _, chunk := range c.data {
		b.PutRaw(chunk)
	}
}

func (c gatedColumn) WriteColumn(w *proto.Writer) {
	for _, chunk := range c.data {
		w.ChainWrite(chunk)
	}
}
