package workload

import "strings"

// Nested is orders with arrays, maps, decimals, UUIDs and nulls.
func Nested() Workload {
	return Workload{Name: "nested", OrderBy: "(state, ts)", write: order, Columns: columns(`
		ts DateTime64(3, 'UTC')
		seq Int64
		id UUID
		customer UUID
		state LowCardinality(String)
		total Decimal(18, 2)
		discount Nullable(Decimal(9, 2))
		coupon Nullable(String)
		rating Nullable(UInt8)
		tags Array(LowCardinality(String))
		skus Array(String)
		quantities Array(UInt16)
		prices Array(Decimal(9, 2))
		labels Map(String, String)
		timings Map(String, Float64)`)}
}

func order(m *message) {
	list := func(n int, element func() string) string {
		elements := make([]string, n)
		for i := range elements {
			elements[i] = element()
		}
		return "[" + strings.Join(elements, ",") + "]"
	}
	items := 1 + m.IntN(6)
	m.text("ts", m.time(0))
	m.integer("seq", m.n)
	m.text("id", m.uuid())
	m.text("customer", m.uuid())
	m.text("state", m.pick("new", "paid", "packed", "shipped", "returned"))
	m.raw("total", m.money())
	m.raw("discount", m.pick("null", m.money()))
	m.raw("coupon", m.pick("null", "null", `"`+m.hex(8)+`"`))
	m.raw("rating", m.pick("null", m.below(6)))
	m.raw("tags", list(m.IntN(4), func() string { return m.pick(`"gift"`, `"express"`, `"fragile"`, `"repeat"`) }))
	m.raw("skus", list(items, func() string { return `"sku-` + m.below(100000) + `"` }))
	m.raw("quantities", list(items, func() string { return m.below(12) }))
	m.raw("prices", list(items, m.money))
	m.raw("labels", `{"channel":"`+m.pick("web", "app", "store")+`","campaign":"c`+m.below(300)+`","session":"`+m.hex(12)+`"}`)
	m.raw("timings", `{"cart":`+m.money()+`,"pay":`+m.money()+`}`)
}

// Small is readings of about 100 bytes.
func Small() Workload {
	return Workload{Name: "small", OrderBy: "(metric, ts)", write: reading, Columns: columns(`
		ts DateTime64(3, 'UTC')
		seq Int64
		sensor String
		metric LowCardinality(String)
		value Float64`)}
}

func reading(m *message) {
	m.text("ts", m.time(0))
	m.integer("seq", m.n)
	m.text("sensor", "s-"+m.hex(4))
	m.text("metric", m.pick("temperature", "humidity", "pressure", "voltage"))
	m.raw("value", m.money())
}
