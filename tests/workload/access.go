package workload

import "slices"

// Main is access logs of about 756 bytes: 14 LowCardinality(String), 9 String of
// which one has escapes in every message, two RFC 3339 times, two Int64, a Float64,
// a UInt16 and a Bool.
func Main() Workload {
	return Workload{Name: "main", OrderBy: "(service, ts)", write: access, Columns: columns(`
		ts DateTime64(3, 'UTC')
		received DateTime64(3, 'UTC')
		seq Int64
		service LowCardinality(String)
		env LowCardinality(String)
		region LowCardinality(String)
		zone LowCardinality(String)
		host LowCardinality(String)
		level LowCardinality(String)
		method LowCardinality(String)
		scheme LowCardinality(String)
		protocol LowCardinality(String)
		domain LowCardinality(String)
		country LowCardinality(String)
		device LowCardinality(String)
		cache LowCardinality(String)
		version LowCardinality(String)
		request_id String
		trace_id String
		user String
		client_ip String
		path String
		query String
		referer String
		agent String
		message String
		status UInt16
		bytes Int64
		duration Float64
		tls Bool`)}
}

// Shuffled is Main with its keys in a new order in each message, up to three of
// them missing, and up to three that the table lacks.
func Shuffled() Workload {
	w := Main()
	w.Name, w.write = "shuffled", func(m *message) {
		access(m)
		for range m.IntN(4) {
			// The times and the number stay.
			at := 3 + m.IntN(len(m.members)-3)
			m.members = slices.Delete(m.members, at, at+1)
		}
		for i := range m.IntN(4) {
			m.raw("extra_"+"abc"[i:i+1]+m.below(8), m.pick(`"`+m.hex(12)+`"`, m.below(100000), `{"k":[1,2]}`))
		}
		m.Shuffle(len(m.members), func(i, j int) { m.members[i], m.members[j] = m.members[j], m.members[i] })
	}
	return w
}

func access(m *message) {
	m.text("ts", m.time(0))
	m.text("received", m.time(m.Int64N(900)))
	m.integer("seq", m.n)
	m.text("service", m.pick("checkout", "search", "catalog", "auth", "cart", "payments", "media", "gateway"))
	m.text("env", m.pick("prod", "prod", "prod", "staging"))
	m.text("region", m.pick("eu-west-1", "us-east-1", "us-west-2", "ap-south-1"))
	m.text("zone", m.pick("a", "b", "c"))
	m.text("host", "web-"+m.below(200))
	m.text("level", m.pick("info", "info", "info", "warn", "error"))
	m.text("method", m.pick("GET", "GET", "GET", "POST", "PUT", "DELETE"))
	m.text("scheme", m.pick("https", "https", "http"))
	m.text("protocol", m.pick("HTTP/1.1", "HTTP/2", "HTTP/3"))
	m.text("domain", m.pick("www", "api", "static", "m")+".example.com")
	m.text("country", m.pick("US", "DE", "IN", "BR", "JP", "GB", "FR", "NO", "KE", "AU"))
	m.text("device", m.pick("desktop", "phone", "tablet", "bot"))
	m.text("cache", m.pick("HIT", "MISS", "BYPASS"))
	m.text("version", "2."+m.below(6)+"."+m.below(4))
	m.text("request_id", m.uuid())
	m.text("trace_id", m.hex(32))
	m.text("user", "u"+m.below(1000000))
	m.text("client_ip", "10."+m.below(256)+"."+m.below(256)+"."+m.below(256))
	m.text("path", "/v1/"+m.pick("items", "orders", "users", "carts")+"/"+m.below(100000))
	m.text("query", "page="+m.below(50)+m.pick("", "&sort=price", "&lang=en"))
	m.text("referer", "https://example.com/"+m.pick("", "sale/", "search/")+m.below(1000))
	m.text("agent", m.pick(
		"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile Safari/",
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/",
	)+m.below(140))
	m.text("message", `upstream \"pool-`+m.below(20)+`\" answered\n\tafter `+m.below(4)+` retries`)
	m.raw("status", m.pick("200", "200", "200", "200", "204", "301", "404", "500"))
	m.integer("bytes", m.Int64N(200000))
	m.raw("duration", m.below(3)+"."+m.below(10)+m.below(10)+m.below(10))
	m.raw("tls", m.pick("true", "true", "false"))
}
