# From fields to columns. cases_test.go describes the fields.

- id: name-then-path-then-case
  columns: n UInt8, `a.b` String
  messages: ['{"n":1,"A.B":"case","a":{"b":"path"},"a.b":"name"}', '{"n":2,"a.b":"name","a":{"b":"path"}}', '{"n":3,"A":{"B":"case"},"a":{"b":"path"}}', '{"n":4,"A":{"b":"case"}}']
  expect: |
    1 | name
    2 | name
    3 | path
    4 | case
  unknown: 4

- id: columns-that-differ-in-case
  columns: n UInt8, id String, ID String, `Été` String
  messages: ['{"n":1,"id":"a","éTÉ":"x"}', '{"n":2,"Id":"b"}']
  expect: |
    1 | a |  | x
    2 |  |  |
  unknown: 1

- id: duplicate-keys
  columns: n UInt8, s String
  messages: ['{"n":1,"s":"a","s":"a"}', '{"n":2,"s":"a","s":"b"}', '{"n":3,"x":1,"x":2,"\u0073":"c"}']
  expect: |
    1 | a
    3 | c
  rejects: ['bad_value s: the message has two different values for it']

- id: messages-as-they-are-saved
  columns: n UInt8
  messages:
    - "\uFEFF{\"n\":1}\r\n"
    - "{\n  \"n\" : 2\n}\n\n{\"n\":3}{\"n\":4}"
    - !!binary //57ACIAbgAiADoANQB9AA== # UTF-16 with a byte-order mark
    - '[ {"n":6} , {"n":7} ] [{"n":8}]'
    - ''
    - " \n"
    - '[]'
    - 'null'
    - null
    - '{}'
    - '[{"n":9},null]'
    - '"9"'
    - '{"n":9} x'
    - '{"n":9,}'
    - '[{"n":9},{"n":999}]'
  expect_tsv: "1\n2\n3\n4\n5\n6\n7\n8\n"
  empty: 5
  rejects: [no_match, malformed, malformed, malformed, malformed, 'out_of_range n: in row 2 of the message, 999 is out of range']

- id: paths-constants-and-exclusions
  columns: n UInt8, user UInt32, first String, last String, skus Array(String), deep Bool, whole String, region LowCardinality(String), tags Array(UInt8), secret String DEFAULT 'hidden', state AggregateFunction(uniq, UInt8)
  env:
    COLUMN_PATHS: user=who.id,first=items[0].sku,last=$.items[-1].sku,skus=items.sku,deep=log.inner.ok,whole=who
    COLUMN_CONSTANTS: region=eu,tags='[1,2]'
    EXCLUDE_COLUMNS: secret,state
  select: '* EXCEPT state'
  messages:
    - '{"n":1,"user":5,"who":{"id":7},"items":[{"sku":"a"},{"sku":"b"}],"log":"{\"inner\":\"{\\\"ok\\\":true}\"}","region":"us","secret":"x"}'
    - '{"n":2,"items":[],"log":"plain text"}'
    - '{"n":3,"log":"{\"inner\":"}'
  expect: |
    1 | 7 | a | b | ['a','b'] | true | {"id":7} | eu | [1,2] | hidden
    2 | 0 |  |  | [] | false |  | eu | [1,2] | hidden
  rejects: [bad_value deep]
  unknown: 3

- id: the-whole-row-as-a-path
  columns: n UInt8, doc JSON
  env: {COLUMN_PATHS: doc=$}
  messages: ['[{"n":1,"a":2},{"n":2}]']
  expect: |
    1 | {"a":2,"n":1}
    2 | {"n":2}
  unknown: 0

- id: settings-that-name-no-column
  columns: n UInt8, c UInt8
  env: {COLUMN_PATHS: x=a, COLUMN_CONSTANTS: c=300, EXCLUDE_COLUMNS: y, TIME_UNIT: z=s, UNMATCHED_COLUMN: n}
  refused: ['SLUICE_COLUMN_PATHS names "x"', 'SLUICE_EXCLUDE_COLUMNS names "y"', 'SLUICE_TIME_UNIT names "z"', '"300" is out of range for UInt8', 'its type must be JSON, Map']

- id: settings-that-contradict
  columns: n UInt8
  env: {COLUMN_PATHS: 'n=a[*],_offset=x', COLUMN_CONSTANTS: n=1}
  refused: ['both name the column "n"', 'names _offset, which sluice must fill itself', 'only a number in brackets']

- id: columns-that-sluice-fills
  columns: >-
    n UInt8, _topic LowCardinality(String), _partition UInt16, _offset UInt64, _row UInt32, _key Nullable(String), _timestamp Nullable(DateTime64(3, 'UTC')),
    _timestamp_type String, _headers Map(String, String), _content String, _batch UInt64, _batch_time DateTime64(3, 'UTC')
  messages: ['{"n":1,"_offset":5,"_KEY":"no"}', '[{"n":2},{"n":3}]']
  keys: [k]
  headers: [[[a, '1'], [a, '2'], [b, null]]]
  expect: |
    1 | events | 300 | 1000 | 0 | k | 2030-03-17 17:46:40.123 | LogAppendTime | {'a':'1','a':'2','b':''} | {"n":1,"_offset":5,"_KEY":"no"} | 18446744073709551557 | 2031-02-03 04:05:06.789
    2 | events | 300 | 1001 | 0 | \N | \N | NoTimestamp | {} | [{"n":2},{"n":3}] | 18446744073709551557 | 2031-02-03 04:05:06.789
    3 | events | 300 | 1001 | 1 | \N | \N | NoTimestamp | {} | [{"n":2},{"n":3}] | 18446744073709551557 | 2031-02-03 04:05:06.789
  unknown: 2

- id: other-types-and-names-for-them
  columns: n UInt8, _headers Nested(name String, value Nullable(String)), _timestamp Int64, pairs Array(Tuple(String, String)), trace String, tenant UInt8, __kafka_offset Int64
  env: {COLUMN_PATHS: 'pairs=_headers,trace=_headers.trace-id,tenant=_key.tenant'}
  messages: ['{"n":1}', '{"other":1}']
  keys: ['{"tenant":4}', '{"tenant":4}']
  headers: [[[trace-id, abc], [b, null]]]
  expect: |
    1 | ['trace-id','b'] | ['abc',NULL] | 1900000000123 | [('trace-id','abc'),('b','')] | abc | 4 | 1000
  rejects: [no_match]

- id: a-position-is-never-clamped
  columns: n UInt8, _partition UInt8
  env: {ON_BAD_VALUE: default}
  messages: ['{"n":1}']
  rejects: ['out_of_range _partition: 300 is out of range for UInt8']

- id: wrong-types-for-them
  columns: n UInt8, _offset Int32, _batch String, _timestamp_type Enum8('a' = 1)
  refused: ['"_offset" of type Int32 cannot be filled: sluice fills it, so its type must be UInt64 or Int64', '"_batch"', '"_timestamp_type"']

- id: unmatched-fields-into-a-map
  columns: n UInt8, `o.ref` String, rest Map(String, String)
  env: {UNMATCHED_COLUMN: rest}
  messages: ['{"n":1,"o":{"ref":"r","x":[1]},"y":"z","rest":2}', '{"n":2}', '{"only":true}']
  expect: |
    0 |  | {'only':'true'}
    1 | r | {'o.x':'[1]','y':'z','rest':'2'}
    2 |  | {}

- id: unmatched-fields-into-json
  columns: n UInt8, `o.ref` String, rest JSON
  env: {UNMATCHED_COLUMN: rest}
  messages: ['{"n":1,"o":{"ref":"r","x":[1]},"y":{"z":1.5}}']
  expect: |
    1 | r | {"o":{"x":[1]},"y":{"z":1.5}}

- id: new-columns
  columns: n UInt8
  env: {NEW_COLUMNS: 'true', NEW_COLUMNS_DENY: ^tmp_, NEW_COLUMNS_MAX: '7'}
  select: '*, toTypeName((score, at, tags, doc, `odd name\``, mixed))'
  messages:
    - '{"n":1,"nothing":null,"score":1,"tmp_x":1,"_offset":1,"at":"2031-02-03T04:05:06Z","tags":["a"]}'
    - '{"SCORE":1.5,"doc":{"k":1},"odd name`":true,"mixed":1}'
    - '{"n":3,"mixed":"x","past_the_cap":1}'
  expect: |
    0 | 1.5 | \N | [] | {"k":1} | true | 1 | Tuple(Nullable(Float64), Nullable(DateTime64(6)), Array(Nullable(String)), JSON, Nullable(Bool), Nullable(String))
    1 | 1 | 2031-02-03 04:05:06.000000 | ['a'] | {} | \N | \N | Tuple(Nullable(Float64), Nullable(DateTime64(6)), Array(Nullable(String)), JSON, Nullable(Bool), Nullable(String))
    3 | \N | \N | [] | {} | \N | x | Tuple(Nullable(Float64), Nullable(DateTime64(6)), Array(Nullable(String)), JSON, Nullable(Bool), Nullable(String))
  unknown: 4

- id: new-columns-by-an-allow-pattern
  columns: n UInt8, `o.ref` String
  env: {NEW_COLUMNS: 'true', NEW_COLUMNS_ALLOW: '^o\.'}
  messages: ['{"n":1,"x":1,"o":{"ref":"r","a":[1],"b":[1,2]}}']
  expect: |
    1 | r | [1] | [1,2]

- id: too-large
  columns: n UInt8
  env: {MAX_MESSAGE_BYTES: '7'}
  messages: ['{"n":1}', '{"n":22}']
  expect_tsv: "1\n"
  rejects: ['over_limit: the message has 8 bytes, and SLUICE_MAX_MESSAGE_BYTES is 7']
