# Topics as producers write them. cases_test.go describes the fields.

- id: match-on-headers-and-key-needs-no-readable-value
  columns: n UInt8
  env: {MATCH: '_headers.dest=a|b,_key.tenant=7,_partition=300'}
  messages: ['{"n":1}', 'not JSON', '{"n":3}', '{"n":4}', '{"n":5}', '{"n":6}', 'not JSON', '{"n":8}', null]
  keys: ['{"tenant":7}', '{"tenant":8}', '{"tenant":"7"}', 'unreadable', null, '{"tenant":7}', '{"tenant":7}', 'unreadable', '{"tenant":7}']
  headers: [[[dest, a]], [[dest, a]], [[dest, b]], [[dest, c]], [[dest, a]], [], [[dest, a]], [[dest, a]], [[dest, a]]]
  expect_tsv: "1\n3\n"
  rejects: ['malformed: the JSON has', 'malformed: a path leads into the key']
  filtered: 4
  empty: 5

- id: match-follows-paths-as-columns-do
  columns: n UInt8
  env: {MATCH: 'meta.ok=true,tags=x\|y|z,items[0].qty=2'}
  messages:
    - '{"n":1,"meta":{"ok":true},"tags":["a","x|y"],"items":[{"qty":2}]}'
    - '{"n":2,"META":"{\"Ok\":\"true\"}","tags":"z","items":[{"qty":"2"}]}'
    - '{"n":3,"meta.ok":true,"tags":"x","items":[{"qty":2}]}'
    - '{"n":4,"meta":{"ok":null},"tags":"z","items":[{"qty":2}]}'
    - '{"n":5,"meta":7,"tags":"z","items":7}'
    - '{"n":6,"meta.ok":true,"tags":"z","items":[{"qty":2}]} {"n":"other"}'
  expect_tsv: "1\n2\n6\n"
  filtered: 3

- id: match-spares-a-message-its-unreadable-key
  columns: n UInt8
  env: {MATCH: kind=a, COLUMN_PATHS: n=_key.n}
  messages: ['{"kind":"a"}', '{"kind":"b"}', '{"kind":"a"}']
  keys: ['{"n":1}', 'plain', 'plain']
  expect_tsv: "1\n"
  rejects: [malformed]

- id: match-leaves-out-events-that-have-no-row
  columns: n UInt8
  env: {ENVELOPE: debezium, MATCH: '_op=c|u,_source.table=orders,state=paid'}
  messages:
    - '{"op":"c","source":{"table":"orders"},"after":{"n":1,"state":"paid"}}'
    - '{"op":"t","source":{"table":"orders"}}'
    - '{"op":"c","source":{"table":"users"},"after":{"n":"x","state":"paid"}}'
    - '{"op":"u","source":{"table":"orders"},"after":{"n":4,"state":"open"}}'
    - '{"op":"u","source":{"table":"orders"}}'
  expect_tsv: "1\n"
  rejects: [bad_value]
  filtered: 3

- id: match-needs-paths
  columns: n UInt8
  env: {MATCH: 'buy,_batch=1', EXPLODE: $}
  refused: ['each condition must be path=value', 'no message can be chosen by _batch', 'SLUICE_EXPLODE: it must be a path']

- id: explode-looks-in-the-element-and-then-around-it
  columns: n UInt8, sku String, note Nullable(String), `customer.city` String, dest String, _row UInt8, _offset UInt64
  env: {EXPLODE: order.items, COLUMN_PATHS: 'sku=order.items.sku,dest=_headers.dest'}
  messages:
    - '{"note":"outer","customer":{"city":"Oslo"},"order":{"items":[{"n":1,"sku":"a","note":null},{"N":2},"{\"n\":3,\"customer\":{\"city\":\"Bodø\"}}"]},"n":9}'
    - '{"order":{"items":"[{\"n\":4}]"}}'
    - '{"n":9,"order":{"items":[]}}'
    - '{"n":9,"order":{}}'
    - '{"n":9,"order":{"items":7}}'
    - '{"order":{"items":[{"n":9},{"n":999}]}}'
  headers: [[[dest, x]]]
  expect: |
    1 | a | \N | Oslo | x | 0 | 1000
    2 |  | outer | Oslo | x | 1 | 1000
    3 |  | outer | Bodø | x | 2 | 1000
    4 |  | \N |  |  | 0 | 1001
  rejects: ['out_of_range n: in row 2 of the message']
  empty: 3
  unknown: 0

- id: explode-through-two-arrays
  columns: n UInt8, shop String, order UInt8, rest Map(String, String)
  env: {EXPLODE: orders.items, COLUMN_PATHS: order=orders.id, UNMATCHED_COLUMN: rest, MATCH: state=paid}
  messages: ['{"shop":"s","x":0,"y":0,"orders":[{"id":7,"state":"paid","items":[{"n":1,"x":1},{"n":2}]},{"id":8,"state":"open","items":[{"n":9}]},{"id":9},{"items":[{"n":3,"state":"paid"},{"n":9}]}]}']
  expect: |
    1 | s | 7 | {'x':'1','state':'paid','y':'0'}
    2 | s | 7 | {'state':'paid','x':'0','y':'0'}
    3 | s | 0 | {'state':'paid','x':'0','y':'0'}

- id: explode-values-that-are-no-objects
  columns: n UInt8, v String, whole String
  env: {EXPLODE: 'series[0].points', COLUMN_PATHS: 'n=series[0].points[0],v=series[0].points[1],whole=series[0].points'}
  messages: ['{"series":[{"points":[[1,"a"],[2,"b"]]},{"points":[[9,"z"]]}]}']
  expect: |
    1 | a | [1,"a"]
    2 | b | [2,"b"]

- id: explode-rejects-an-element-that-no-column-takes
  columns: n UInt8
  env: {EXPLODE: data}
  messages: ['{"n":1,"data":[5]}', '{"data":[{"other":1}]}']
  rejects: ['malformed: SLUICE_EXPLODE met 5 in "data"', no_match]

- id: explode-keeps-a-tombstone-as-one-row
  columns: n UInt8, _deleted UInt8
  env: {EXPLODE: data, TOMBSTONES: keep}
  messages: ['{"data":[{"n":1}]}', null]
  keys: [null, '{"n":2}']
  expect: |
    1 | 0
    2 | 1

- id: keys-in-connects-envelope
  columns: n UInt8, price Decimal(9, 2), _deleted UInt8, _key String
  env: {COLUMN_PATHS: 'n=_key.id,price=_key.price', TOMBSTONES: keep}
  messages: ['{}', null, null, null, '{}']
  keys:
    - '{"schema":{"type":"struct","fields":[{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]},"payload":{"id":1,"price":"Bhs="}}'
    - '{"schema":null,"payload":{"id":2}}'
    - "\uFEFF{\"id\":3}"
    - '{"id":4'
    - '"{\"id\":5}"'
  select: n, price, _deleted, position(_key, 'payload') > 0
  expect: |
    1 | 15.63 | 0 | 1
    2 | 0 | 1 | 1
    3 | 0 | 1 | 0
    5 | 0 | 0 | 0
  rejects: ['malformed: a path leads into the key']

- id: a-path-may-name-the-keys-envelope
  columns: n UInt8, s String
  env: {COLUMN_PATHS: n=_key.payload.id}
  messages: ['{"s":"a"}']
  keys: ['{"schema":{},"payload":{"id":1}}']
  expect: |
    1 | a

- id: a-key-that-is-one-value-in-an-envelope
  columns: n UInt8, k String, s String
  env: {COLUMN_PATHS: 'n=_key,k=_key'}
  messages: ['{"s":"a"}', '{"s":"b"}']
  keys: ['{"schema":{"type":"int32"},"payload":1}', '2']
  expect: |
    1 | 1 | a
    2 | 2 | b

- id: a-tombstone-must-have-the-key-that-is-asked-for
  columns: n UInt8, s String, _deleted UInt8
  env: {COLUMN_PATHS: n=_key.id, TOMBSTONES: keep}
  messages: [null]
  keys: ['{"other":1}']
  rejects: [no_match]

- id: the-kafka-engines-timestamp-in-milliseconds
  columns: n UInt8, _timestamp_ms Nullable(DateTime64(3, 'UTC')), _schema_name String
  messages: ['{"n":1}', '{"n":2}', '{"n":3,"_timestamp_ms":1800000000001,"_schema_name":"own"}', '{"other":1}']
  expect: |
    1 | 2030-03-17 17:46:40.123 |
    2 | \N |
    3 | 2027-01-15 08:00:00.001 | own
  rejects: [no_match]
  losses: {}

- id: bad-values-by-column-at-any-depth
  columns: n UInt8, strict Array(UInt8), loose Array(UInt8), s String
  env: {ON_BAD_VALUE: 'default,strict=reject,n=halt'}
  messages: ['{"n":1,"loose":[300,"x"],"s":"a","s":"b"}', '{"n":2,"loose":[300],"strict":[300]}', '{"n":"x"}']
  expect: |
    1 | [] | [255,0] | a
  rejects: [out_of_range strict, bad_value n]
  changed: {loose: 2, s: 1}

- id: bad-values-of-a-column-that-is-not-there
  columns: n UInt8
  env: {ON_BAD_VALUE: 'reject,untl=default'}
  refused: ['SLUICE_ON_BAD_VALUE names "untl"']

- id: bad-values-in-no-known-mode
  columns: n UInt8
  env: {ON_BAD_VALUE: 'reject,n=skip'}
  refused: ['must be reject, default or halt']

- id: cut-digits-are-counted
  columns: n UInt8, d Decimal(10, 2), f Float32, x Float64, a Array(Decimal(9, 1)), v Variant(Decimal(9, 1), Float64)
  messages:
    - '{"n":1,"d":1.2345,"f":0.1,"x":0.30000000000000004,"a":[1.25,1.20,1.35],"v":1.25}'
    - '{"n":2,"d":"1.2300","f":16777217,"x":9007199254740993}'
    - '{"n":3,"f":0.100000001,"x":9007199254740992}'
    - '{"n":4,"f":3.141592653589793,"x":3.14159265358979323846}'
    - '{"n":5,"f":12345.6789,"x":1e-400}'
    - '{"n":6,"f":"1234.5000000000000000000000","x":100000000000000000000}'
    - '{"d":1.2345,"n":999}'
  select: n
  expect_tsv: "1\n2\n3\n4\n5\n6\n"
  rejects: [out_of_range n]
  losses: {d cut_digits: 1, f cut_digits: 3, x cut_digits: 3, a cut_digits: 2}

- id: nulls-that-become-zeros-are-counted
  columns: n UInt8, i Int32, s LowCardinality(String), o Nullable(Int32), d Int32 DEFAULT 7, a Array(Int8), `it.q` Array(Int8), _key String
  messages: ['{"n":1,"i":null,"s":null,"o":null,"d":null,"a":[null,1,null],"it":[{"q":null},{}]}', '{"n":2}']
  select: n
  expect_tsv: "1\n2\n"
  losses: {i null_as_zero: 1, s null_as_zero: 1, a null_as_zero: 2, it.q null_as_zero: 1}

- id: cut-emojis-are-counted
  columns: n UInt8, s String, l LowCardinality(String), j JSON
  messages:
    - '{"n":1,"s":"a\ud83c...","l":"\ud83c\ud83c\udf3f","j":{"k":["\ud83c"]}}'
    - !!binary eyJuIjoyLCJzIjoiYSDwn4wiLCJsIjoi4pwuLi4ifQ== # cut between the bytes of UTF-8
  expect: |
    1 | a�... | �🌿 | {"k":["�"]}
    2 | a � | �... | {}
  losses: {s cut_character: 2, l cut_character: 2, j cut_character: 1}

- id: names-and-surrogates-that-were-cut
  columns: n UInt8, m Map(String, UInt8), j JSON, s String
  messages:
    - '{"n":1,"m":{"a\ud83c":1,"b":2},"j":{"k\ud83c":1},"other\ud83c":1}'
    - !!binary eyJuIjoyLCJzIjoiYe2gvSJ9 # the first surrogate of a pair, as bytes
    - !!binary eyJuIjozLCJzIjoi7aC97biAIn0= # both, which is another encoding
  expect: |
    1 | {'a�':1,'b':2} | {"k�":1} |
    2 | {} | {} | a�
  rejects: [malformed]
  losses: {m cut_character: 1, j cut_character: 1, s cut_character: 1}

- id: floats-as-c-and-go-print-them
  columns: n UInt8, a Array(Float64)
  messages: ['{"n":1,"a":[nan,-nan,inf,-inf,+Inf,-Inf,+Infinity,NAN]}', '{"a":[infinit]}', '{"a":[+1]}']
  expect: |
    1 | [nan,nan,inf,-inf,inf,-inf,inf,nan]
  rejects: [malformed, malformed]

- id: zero-dates-that-become-1970-are-counted
  columns: n UInt8, d Date, o LowCardinality(Nullable(Date)), own Date DEFAULT '2000-01-01', a Array(DateTime), nulls Array(Nullable(Date))
  messages: ['{"n":1,"d":"0000-00-00","o":"0000-00-00","own":"0000-00-00","a":["0000-00-00 00:00:00"],"nulls":["0000-00-00"]}']
  select: n
  expect_tsv: "1\n"
  losses: {d null_as_zero: 1, a null_as_zero: 1}

- id: json-in-a-string-behind-a-prefix-or-in-an-envelope
  columns: n UInt8
  env: {ENVELOPE: connect}
  messages: ['{"schema":{"type":"string"},"payload":"{\"n\":1}"}', "\0\0\0\0\a\"{\\\"n\\\":2}\"", '{"schema":null,"payload":"{"}']
  expect_tsv: "1\n2\n"
  rejects: [malformed]

- id: match-takes-spaces-beside-a-bar
  columns: n UInt8
  env: {MATCH: 'k = a | b c'}
  messages: ['{"n":1,"k":"a"}', '{"n":2,"k":"b c"}', '{"n":3,"k":"b"}']
  expect_tsv: "1\n2\n"

- id: match-has-no-other-comparison
  columns: n UInt8
  env: {MATCH: 'a!=1,b>=2,c==3'}
  refused: ['a!=1', 'b>=2', 'c==3']

- id: json-that-was-encoded-twice
  columns: n UInt8, f Nullable(Float32), s String
  messages: ['"[{\"n\":1},{\"n\":2,\"f\":NaN,\"s\":-Infinity}]"', '["{\"n\":3}",{"n":4}]', '"{\"n\":5}\n{\"n\":6}"', '"{\"n\":"', '{"n":NaN}']
  expect: |
    1 | \N |
    2 | nan | -Infinity
    3 | \N |
    4 | \N |
    5 | \N |
    6 | \N |
  rejects: [malformed, bad_value n]

- id: gaps-are-named-with-the-near-match
  columns: n UInt8, user_id UInt32, amount Int32, city String, sometimes String, never String, `it.sku` Array(String), `it.qty` Array(UInt8), p Tuple(x Int8), tenant String, _offset UInt64
  env: {COLUMN_PATHS: tenant=meta.tenant}
  messages: ['{"n":1,"userId":5,"amuont":1,"geo_city":"x","it":[{"skus":"a","qty":1}],"p":{"x":1,"z":2},"meta":{"tennant":"t"},"zzz":1}', '{"n":2,"sometimes":null}']
  select: n
  expect_tsv: "1\n2\n"
  gaps: [column user_id userId, column amount amuont, column city geo_city, column never, column it.sku it.skus, column tenant meta.tennant,
    field amuont amount, field geo_city city, field it.skus it.sku, field meta.tennant tenant, field p.z, field userId user_id, field zzz]

- id: new-columns-may-have-the-names-that-sluice-gives-its-own
  columns: n UInt8, d UInt8 DEFAULT 7
  env: {NEW_COLUMNS: 'true'}
  messages: ['{"n":1,"sluice_value_1":5,"sluice_missing_1":6,"sluice__value_1":8,"sluice_block":9,"input":10}']
  expect: |
    1 | 7 | 5 | 6 | 8 | 9 | 10

- id: a-long-path-twice-in-a-json-column
  columns: n UInt8, j JSON
  messages:
    - '{"n":1,"j":{"kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk":{"a":1,"b":2}}}'
    - '{"n":2,"j":{"kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk":{"a":1,"a":2}}}'
  select: n, length(JSONAllPaths(j))
  expect_tsv: "1\t2\n"
  rejects: [bad_value j]
