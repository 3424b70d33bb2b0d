# Envelopes and tombstones. cases_test.go describes the fields.

- id: connect
  columns: n UInt8, price Decimal(10, 2), day Date, at DateTime64(3, 'UTC'), raw Int64, blob String, clock Time64(3), list Array(Decimal(10, 1)), part String
  env: {ENVELOPE: connect}
  messages:
    - >-
      {"schema":{"type":"struct","fields":[{"field":"n","type":"int8"},
      {"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
      {"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"},
      {"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
      {"field":"raw","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},{"field":"blob","type":"bytes"},
      {"field":"clock","type":"int32","name":"org.apache.kafka.connect.data.Time"},
      {"field":"list","type":"array","items":{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"1"}}},
      {"field":"part","type":"struct","fields":[{"field":"d","type":"int32","name":"org.apache.kafka.connect.data.Date"}]}]},
      "payload":{"n":1,"price":"Bhs=","day":22000,"at":1500,"raw":1500,"blob":"aGk=","clock":1500,"list":["/w==","AQ=="],"part":{"d":1}}}
    - '{"schema":null,"payload":{"n":2}}'
    - '{"n":3}'
    - '{"schema":null,"payload":null}'
    - '{"schema":{"type":"string"},"payload":"text"}'
  expect: |
    1 | 15.63 | 2030-03-27 | 1970-01-01 00:00:01.500 | 1500 | hi | 00:00:01.500 | [-0.1,0.1] | {"d":"1970-01-02"}
    2 | 0 | 1970-01-01 | 1970-01-01 00:00:00.000 | 0 |  | 00:00:00.000 | [] |
    3 | 0 | 1970-01-01 | 1970-01-01 00:00:00.000 | 0 |  | 00:00:00.000 | [] |
  empty: 1
  rejects: [malformed]

- id: debezium
  columns: n UInt8, s String, _op LowCardinality(String), _version UInt64, _deleted UInt8, lsn UInt64
  env: {ENVELOPE: debezium, COLUMN_PATHS: lsn=_source.lsn}
  messages:
    - '{"before":null,"after":{"n":1,"s":"a","_deleted":1},"source":{"lsn":70,"db":"shop"},"op":"c","ts_ms":1}'
    - '{"before":{"n":2,"s":"old"},"after":{"n":2,"s":"new"},"source":{"lsn":71},"op":"u"}'
    - '{"before":{"n":3},"after":null,"source":{"lsn":72},"op":"d"}'
    - null
    - '{"after":"{\"n\":4}","op":"r"}'
    - '{"op":"t","source":{"lsn":73}}'
    - '{"op":"d","before":null}'
    - '{"n":5}'
    - '{"op":"c","after":{"other":1}}'
  expect: |
    1 | a | c | 1000 | 0 | 70
    2 | new | u | 1001 | 0 | 71
    3 |  | d | 1002 | 1 | 72
    4 |  | r | 1004 | 0 | 0
  unknown: 1
  empty: 1
  rejects: ['bad_value: Debezium''s op "t"', 'bad_value: the change event has no row in "before"', 'no_match: the message has no op', no_match]

- id: debeziums-decimals-and-dates
  columns: n UInt8, v Decimal(20, 4), born DateTime64(6, 'Asia/Tokyo'), seen DateTime64(9, 'UTC'), day Date32, clock Time64(6)
  env: {ENVELOPE: debezium}
  messages:
    - >-
      {"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[
      {"field":"v","type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]},
      {"field":"born","type":"int64","name":"io.debezium.time.MicroTimestamp"},{"field":"seen","type":"int64","name":"io.debezium.time.NanoTimestamp"},
      {"field":"day","type":"int32","name":"io.debezium.time.Date"},{"field":"clock","type":"int64","name":"io.debezium.time.MicroTime"}]}]},
      "payload":{"op":"c","after":{"n":1,"v":{"scale":3,"value":"Bhs="},"born":-1,"seen":1900000000123456789,"day":-1,"clock":3661000001}}}
    - '{"op":"c","after":{"n":2,"v":"Bhs="}}'
  expect: |
    1 | 1.563 | 1969-12-31 23:59:59.999999 | 2030-03-17 17:46:40.123456789 | 1969-12-31 | 01:01:01.000001
  rejects: [bad_value v]

- id: tombstones-by-the-fields-of-their-key
  columns: n UInt8, s String DEFAULT 'none', is_deleted UInt8, _version UInt64
  env: {TOMBSTONES: keep, COLUMN_PATHS: is_deleted=_deleted, ENVELOPE: connect}
  messages: ['{"n":1,"s":"a"}', null, null, '{"schema":null,"payload":null}', null, null]
  keys: [x, '{"n":2}', '{"schema":{"type":"struct"},"payload":{"n":3}}', '{"n":4}', null, plain]
  expect: |
    1 | a | 0 | 1000
    2 | none | 1 | 1001
    3 | none | 1 | 1002
    4 | none | 1 | 1003
  empty: 1
  rejects: ['no_match: no field of the tombstone''s key']

- id: tombstones-by-a-plain-key
  columns: n UInt8, s String, _deleted Bool
  env: {TOMBSTONES: keep, COLUMN_PATHS: n=_key}
  messages: ['{"s":"a"}', null]
  keys: ['1', '2']
  expect: |
    1 | a | false
    2 |  | true
