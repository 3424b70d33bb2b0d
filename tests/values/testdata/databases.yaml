# What databases write. cases_test.go describes the fields.

- id: zero-dates-are-missing
  columns: n UInt8, d Date32 DEFAULT '2000-01-01', t Nullable(DateTime64(3, 'UTC')), list Array(Nullable(Date)), s String
  messages:
    - '{"n":1,"d":"0000-00-00","t":"0000-00-00 00:00:00.000000","list":["0000-00-00"],"s":"0000-00-00"}'
    - '{"n":2,"t":"0000-00-00T00:00:00Z"}'
    - '{"n":3,"d":"2031-00-00"}'
    - '{"n":4,"t":"0000-00-00 04:05:06"}'
  expect: |
    1 | 2000-01-01 | none | [NULL] | 0000-00-00
    2 | 2000-01-01 | none | [] |
  select: n, d, ifNull(toString(t), 'none'), list, s
  rejects: [bad_value d, bad_value t]

- id: twelve-digits-need-a-setting
  columns: n UInt8, t DateTime('UTC'), ms DateTime('UTC'), minutes DateTime('UTC')
  env: {TIME_UNIT: ms=ms, TIME_LAYOUT: minutes=%Y%m%d%H%M}
  messages:
    - '{"n":1,"t":202001011299,"ms":"202001011230","minutes":202001011230}'
    - '{"n":2,"t":202001011230}'
  expect: |
    1 | 1976-05-26 23:23:31 | 1976-05-26 23:23:31 | 2020-01-01 12:30:00
  rejects: ['bad_value t: 202001011230 is not a value of type DateTime(''UTC''): it may be YYYYMMDDhhmm or milliseconds; SLUICE_TIME_LAYOUT']

- id: extended-json
  columns: >-
    n UInt8, id FixedString(24), big Int64, f Nullable(Float64), price Decimal(10, 2), at DateTime64(3, 'UTC'), u UUID, raw String,
    ids Array(LowCardinality(String)), part Tuple(day Date), doc String, inner String
  env: {COLUMN_PATHS: inner=id.$oid}
  messages:
    - >-
      {"n":{"$numberInt":"1"},"id":{"$oid":"0123456789abcdef01234567"},"big":{"$numberLong":"9223372036854775807"},"f":{"$numberDouble":"-Infinity"},
      "price":{"$numberDecimal":"1.5E+3"},"at":{"$date":{"$numberLong":"-1"}},"u":{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"04"}},
      "raw":{"$binary":"aGk=","$type":"00"},"ids":[{"$oid":"ab"}],"part":{"day":{"$date":"2031-02-03T00:00:00Z"}},"doc":{"a":{"$oid":"ab"}}}
    - '{"n":2,"at":{"$date":1500},"u":{"$uuid":"00010203-0405-0607-0809-0a0b0c0d0e0f"},"raw":{"$ref":"x"}}'
    - '{"n":{"$numberLong":"300"}}'
    - '{"n":4,"big":{"$numberLong":"many"}}'
  select: n, toStringCutToZero(id), big, ifNull(f, 0), price, at, u, raw, ids, part, doc, inner
  expect: |
    1 | 0123456789abcdef01234567 | 9223372036854775807 | -inf | 1500 | 1969-12-31 23:59:59.999 | 00010203-0405-0607-0809-0a0b0c0d0e0f | hi | ['ab'] | ('2031-02-03') | {"a":{"$oid":"ab"}} | 0123456789abcdef01234567
    2 |  | 0 | 0 | 0 | 1970-01-01 00:00:01.500 | 00010203-0405-0607-0809-0a0b0c0d0e0f | {"$ref":"x"} | [] | ('1970-01-01') |  |
  rejects: [out_of_range n, bad_value big]

- id: infinity-is-the-nearer-border-or-a-word
  columns: n UInt8, day Date32, at DateTime64(6, 'UTC'), zoned DateTime64(3, 'UTC'), word String
  env: {ENVELOPE: debezium, ON_BAD_VALUE: default, COLUMN_PATHS: word=day}
  messages:
    - >-
      {"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"day","type":"int32","name":"io.debezium.time.Date"},
      {"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"}]}]},
      "payload":{"op":"c","after":{"n":1,"day":-2147472692,"at":-9223372036832400000,"zoned":"infinity"}}}
  expect: |
    1 | 2299-12-31 | 1900-01-01 00:00:00.000000 | 2299-12-31 23:59:59.999 | infinity
  changed: {day: 1, at: 1, zoned: 1}

- id: a-time-of-day-without-a-schema-needs-its-unit
  columns: n UInt8, clock Time64(6), told Time64(6)
  env: {ENVELOPE: debezium, TIME_UNIT: told=us}
  messages: ['{"op":"c","after":{"n":1,"told":1500}}', '{"op":"c","after":{"n":2,"clock":1500}}']
  expect: |
    1 | 00:00:00.000000 | 00:00:00.001500
  rejects: [bad_value clock]

- id: a-placeholder-is-never-stored
  columns: n UInt8, s String, list Array(Int32), inner Int8, rest String
  env: {ENVELOPE: debezium, COLUMN_PATHS: inner=s.a, UNMATCHED_COLUMN: rest}
  messages:
    - '{"op":"u","after":{"n":1,"s":"__debezium_unavailable_value"}}'
    - '{"op":"u","after":{"n":2,"s":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}}'
    - '{"op":"u","after":{"n":3,"list":[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]}}'
    - '{"op":"u","after":{"n":4,"other":["__debezium_unavailable_value"]}}'
    - '{"op":"u","after":{"n":5,"list":[95,95]}}'
  expect: |
    5 |  | [95,95] | 0 | {}
  rejects: ['bad_value s: a large value that the update left alone', bad_value s, bad_value list, bad_value rest]

- id: nor-is-that-of-an-array-of-dates
  columns: n UInt8, days Array(Date32)
  env: {ENVELOPE: debezium}
  messages:
    - >-
      {"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"days","type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}}]}]},
      "payload":{"op":"u","after":{"n":1,"days":[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]}}}
    - '{"op":"c","after":{"n":2}}'
  expect: |
    2 | []
  rejects: [bad_value days]

- id: a-null-that-a-copy-cannot-hold-is-counted
  columns: n UInt8, plain Int8, given Int8 DEFAULT 3, open Nullable(Int8) DEFAULT 3
  env: {ENVELOPE: debezium}
  messages: ['{"op":"u","after":{"n":1,"plain":null,"given":null,"open":null}}', '{"op":"d","before":{"n":2,"plain":null,"given":null,"open":null}}']
  select: n, plain, given, ifNull(open, -1)
  expect: |
    1 | 0 | 3 | -1
    2 | 0 | 3 | -1
  losses: {plain null_as_zero: 1, given null_as_zero: 1}

- id: a-source-column-with-one-of-sluices-names
  columns: n UInt8, own UInt8, _version UInt64, _deleted UInt8
  env: {ENVELOPE: debezium, COLUMN_PATHS: own=$._version}
  messages: ['{"op":"c","after":{"n":1,"_version":7,"_deleted":true}}']
  select: n, own, _deleted
  expect: |
    1 | 7 | 0
  gaps: [field _deleted]

- id: an-excluded-name-that-is-no-column
  columns: n UInt8, secret String
  env: {EXCLUDE_COLUMNS: 'secret,password'}
  messages: ['{"n":1,"secret":"a","password":"b"}']
  expect: |
    1 |
  unknown: 0
