# Types that hold others. cases_test.go describes the fields.

- id: tuples
  columns: n UInt8, t Tuple(a Int8, b Tuple(c String, d Array(UInt8))), u Tuple(Int8, String)
  messages: ['{"n":1,"t":{"B":{"d":[1]},"extra":1},"u":[1,"x"]}', '{"n":2,"t":[1,["c",[]]],"u":"[2,\"y\"]"}',
    '{"u":[1]}', '{"u":{"a":1,"b":"x"}}', '{"t":{"z":1}}', '{"t":{"a":1,"a":2}}', '{"t":{"a":1,"b":{"c":"x","d":[1,256]}}}']
  expect: |
    1 | (0,('',[1])) | (1,'x')
    2 | (1,('c',[])) | (2,'y')
  rejects: [bad_value u, bad_value u, bad_value t, bad_value t, 'out_of_range t: 256 is out of range for UInt8']
  unknown: 1

- id: maps
  columns: n UInt8, m Map(UInt8, Nullable(Date)), l Map(LowCardinality(String), String)
  messages: ['{"n":1,"m":{"7":"2031-02-03","8":null},"l":{"k":{"x":1},"k":2}}', '{"n":2,"m":[[1,0]],"l":[{"key":"a","value":"b"}]}', '{"m":{"x":0}}', '{"m":{"":0}}', '{"m":5}']
  expect: |
    1 | {7:'2031-02-03',8:NULL} | {'k':'{"x":1}','k':'2'}
    2 | {1:'1970-01-01'} | {'a':'b'}
  rejects: [bad_value m, bad_value m, bad_value m]

- id: nested-lengths
  columns: n UInt8, it Nested(sku String, qty UInt16, tags Array(String))
  messages:
    - '{"n":1,"it.sku":["a","b"]}'
    - '{"n":2,"it":[{"SKU":"a","tags":["x"]},{"qty":5,"extra":1}]}'
    - '{"n":3,"it":[]}'
    - '{"n":4,"it":null}'
    - '{"n":5,"it":"[{\"sku\":\"s\"}]"}'
    - '{"it.sku":["a","b"],"it.qty":[1]}'
    - '{"it":{"sku":[],"qty":[1]}}'
    - '{"it":[1]}'
    - '{"it":"oops"}'
    - '{"it":[{"qty":1,"qty":2}]}'
  expect: |
    1 | ['a','b'] | [0,0] | [[],[]]
    2 | ['a',''] | [0,5] | [['x'],[]]
    3 | [] | [] | []
    4 | [] | [] | []
    5 | ['s'] | [0] | [[]]
  rejects: ['bad_value it.qty: it has 1 elements and "it.sku" has 2', bad_value it.qty, bad_value it.sku, bad_value it.sku, bad_value it.qty]
  unknown: 1

- id: nested-lengths-in-default-mode
  columns: n UInt8, it Nested(sku String, qty UInt16)
  env: {ON_BAD_VALUE: default}
  messages: ['{"n":1,"it.sku":["a","b"],"it.qty":[1]}', '{"n":2,"it.sku":["a"],"it.qty":"no"}']
  expect: |
    1 | [] | []
    2 | [] | []
  changed: {it.sku: 2, it.qty: 2}

- id: nested-inside-an-array
  columns: n UInt8, a Array(Nested(p Int8, q String))
  messages: ['{"n":1,"a":[[{"p":1,"q":"x"}],{"p":[2,3],"q":["y","z"]}]}', '{"a":[{"p":[2,3],"q":["y"]}]}']
  expect: |
    1 | [[(1,'x')],[(2,'y'),(3,'z')]]
  rejects: [bad_value a]

- id: a-variant-keeps-the-kind
  columns: n UInt8, v Variant(Array(UInt8), Bool, Date, DateTime('UTC'), Float64, Int8, Int64, Map(String, UInt8), String, UUID)
  select: n, variantType(v), v
  messages: ['{"n":1,"v":5}', '{"n":2,"v":500}', '{"n":3,"v":"5"}', '{"n":4,"v":5.5}', '{"n":5,"v":true}', '{"n":6,"v":"2031-02-03"}', '{"n":7,"v":"2031-02-03 04:05:06"}',
    '{"n":8,"v":"2031-02-03 04:05:06.5"}', '{"n":9,"v":[1,2]}', '{"n":10,"v":[1,300]}', '{"n":11,"v":{"k":1}}', '{"n":12,"v":""}', '{"n":13}']
  expect: |
    1 | Int8 | 5
    2 | Int64 | 500
    3 | String | 5
    4 | Float64 | 5.5
    5 | Bool | true
    6 | Date | 2031-02-03
    7 | DateTime('UTC') | 2031-02-03 04:05:06
    8 | String | 2031-02-03 04:05:06.5
    9 | Array(UInt8) | [1,2]
    10 | String | [1,300]
    11 | Map(String, UInt8) | {'k':1}
    12 | String |
    13 | None | \N

- id: a-variant-without-a-fit
  columns: n UInt8, v Variant(Array(LowCardinality(String)), UInt8)
  messages: ['{"n":1,"v":"7"}', '{"v":300}', '{"v":{"a":1}}', '{"n":2,"v":["x"]}']
  expect: |
    1 | 7
    2 | ['x']
  rejects: [bad_value v, bad_value v]

- id: dynamic
  columns: n UInt8, d Dynamic, few Dynamic(max_types=1)
  select: n, dynamicType(d), d, few
  messages: ['{"n":1,"d":1,"few":1}', '{"n":2,"d":"2031-02-30","few":"x"}', '{"n":3,"d":18446744073709551615,"few":[1.5]}', '{"n":4,"d":[1,null],"few":true}', '{"n":5,"d":[1,"a",[true]]}',
    '{"n":6,"d":{"a":{"b":1}}}', '{"n":7,"d":[{"a":1}]}', '{"n":8,"d":-123456789012345678901234567890}', '{"n":9,"d":null}', '{"n":10,"d":1e999}', '{"d":{"a":1,"a":2}}']
  expect: |
    1 | Int64 | 1 | 1
    2 | String | 2031-02-30 | x
    3 | UInt64 | 18446744073709551615 | [1.5]
    4 | Array(Nullable(Int64)) | [1,NULL] | true
    5 | Array(Dynamic) | [1,'a',[true]] | \N
    6 | JSON | {"a":{"b":1}} | \N
    7 | Array(JSON) | ['{"a":1}'] | \N
    8 | Int256 | -123456789012345678901234567890 | \N
    9 | None | \N | \N
    10 | String | 1e999 | \N
  rejects: [bad_value d]

- id: json-that-the-server-would-refuse-or-bend
  columns: n UInt8, j JSON
  messages: ['{"n":1,"j":{"day":"2031-02-30","at":"2031-02-03T04:05:06+05:00"}}', '{"n":2,"j":{"big":123456789012345678901234567890,"far":[1e999]}}', '{"n":3,"j":"{\"a\":1}"}', '{"n":4}',
    '{"n":5,"j":{"l":[{"a":1},{"a":2}],"a":3}}', '{"j":{"a":1,"a":2}}', '{"j":{"a.b":1,"a":{"b":2}}}', '{"j":{"l":[{"x":1,"x":2}]}}', '{"j":[1]}', '{"n":6,"j":{"s":"\ud83c","f":NaN}}']
  expect: |
    1 | {"at":"2031-02-03T04:05:06+05:00","day":"2031-02-30"}
    2 | {"big":"123456789012345678901234567890","far":["1e999"]}
    3 | {"a":1}
    4 | {}
    5 | {"a":3,"l":[{"a":1},{"a":2}]}
    6 | {"f":"NaN","s":"�"}
  rejects: ['bad_value j: an object is not a value of type JSON: it has the path "a" twice', bad_value j, bad_value j, bad_value j]

- id: typed-paths-follow-the-rules
  columns: n UInt8, j JSON(max_dynamic_paths=8, a.b UInt8, d Date, t DateTime64(3, 'Europe/Oslo'), m Map(String, Decimal(20, 2)), SKIP z)
  select: n, j.a.b, j.d, j.t, j.m
  messages: ['{"n":1,"j":{"a":{"b":"7"},"d":22000,"t":1900000000123,"m":{"k":123456789012345678.91},"z":1}}', '{"n":2,"j":{"a.b":null,"t":"1960-01-01 00:00:00.5"}}',
    '{"j":{"a":{"b":260}}}', '{"j":{"d":"2031-02-30"}}']
  expect: |
    1 | 7 | 2030-03-27 | 2030-03-17 18:46:40.123 | {'k':123456789012345678.91}
    2 | 0 | 1970-01-01 | 1960-01-01 00:00:00.500 | {}
  rejects: ['out_of_range j: 260 is out of range for UInt8', bad_value j]

- id: geo
  columns: n UInt8, p Point, r Ring, m MultiPolygon, g Geometry
  select: n, p, r, m, variantType(g), g
  messages:
    - '{"n":1,"p":[1.5,2],"r":[[0,0],{"x":1,"y":1}],"m":[[[[1,2]]]],"g":{"type":"LineString","coordinates":[[1,2],[3,4]]}}'
    - '{"n":2,"p":{"type":"Point","coordinates":[3,4]},"g":{"type":"Polygon","coordinates":[[[1,2]]]}}'
    - '{"p":[1,2,3]}'
    - '{"m":{"type":"Polygon","coordinates":[[[1,2]]]}}'
    - '{"g":[[1,2]]}'
  expect: |
    1 | (1.5,2) | [(0,0),(1,1)] | [[[(1,2)]]] | LineString | [(1,2),(3,4)]
    2 | (3,4) | [] | [] | Polygon | [[(1,2)]]
  rejects: [bad_value p, bad_value m, bad_value g]

- id: simple-aggregate-functions
  columns: n UInt8, s SimpleAggregateFunction(sum, UInt64), l SimpleAggregateFunction(anyLast, LowCardinality(Nullable(String))), a SimpleAggregateFunction(groupArrayArray(3), Array(UInt8))
  messages: ['{"n":1,"s":5,"l":"x","a":[1]}', '{"n":2}']
  expect: |
    1 | 5 | x | [1]
    2 | 0 | \N | []

- id: a-column-that-cannot-be-filled
  columns: n UInt8, state AggregateFunction(uniq, UInt64), more Array(AggregateFunction(sum, UInt8))
  refused: ['the column "state" of type AggregateFunction(uniq, UInt64) cannot be filled', '"more"', SLUICE_EXCLUDE_COLUMNS]

- id: literals-in-cells
  columns: n UInt8, a Array(String), t Tuple(Int8, Nullable(Date)), m Map(String, UInt8), v Variant(Int8, String)
  format: tsv
  select: n, a, t, m, variantType(v)
  messages: ["1\t['a','b']\t(1,NULL)\t{'k':2}\t5"]
  expect: |
    1 | ['a','b'] | (1,NULL) | {'k':2} | Int8
