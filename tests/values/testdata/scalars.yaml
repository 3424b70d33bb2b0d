# Numbers, text and addresses. cases_test.go describes the fields.

- id: integers-without-loss
  columns: n UInt8, v Int64
  messages: ['{"n":1,"v":42.0}', '{"n":2,"v":" +42 "}', '{"n":3,"v":4.2e1}', '{"n":4,"v":-9223372036854775808}', '{"n":5,"v":-0}', '{"n":6,"v":9007199254740993.0}',
    '{"v":1.5}', '{"v":9223372036854775808}', '{"v":"1,000"}', '{"v":"0x10"}', '{"v":1e999999999999999999999}', '{"v":[1]}', '{"v":"NaN"}']
  expect: |
    1 | 42
    2 | 42
    3 | 42
    4 | -9223372036854775808
    5 | 0
    6 | 9007199254740993
  rejects: ['bad_value v: 1.5 is not a value of type Int64: it has a fraction', 'out_of_range v: 9223372036854775808 is out of range for Int64',
    'bad_value v: "1,000" is not', 'bad_value v', 'out_of_range v', 'bad_value v: an array of 1 is not', 'bad_value v']

- id: wide-integers
  columns: n UInt8, a Int128, b UInt256
  messages:
    - '{"n":1,"a":-170141183460469231731687303715884105728,"b":115792089237316195423570985008687907853269984665640564039457584007913129639935}'
    - '{"n":2,"a":-5,"b":7}'
    - '{"b":115792089237316195423570985008687907853269984665640564039457584007913129639936}'
    - '{"b":-1}'
  expect: |
    1 | -170141183460469231731687303715884105728 | 115792089237316195423570985008687907853269984665640564039457584007913129639935
    2 | -5 | 7
  rejects: [out_of_range b, out_of_range b]

- id: decimals-cut-and-overflow
  columns: n UInt8, v Decimal(5, 2)
  messages: ['{"n":1,"v":1.239}', '{"n":2,"v":-999.999}', '{"n":3,"v":"1e-7"}', '{"v":1000}']
  expect: |
    1 | 1.23
    2 | -999.99
    3 | 0
  rejects: ['out_of_range v: 1000 is out of range for Decimal(5, 2)']

- id: floats-that-are-not-finite
  columns: n UInt8, f Float32, d Float64
  messages: ['{"n":1,"f":"NaN","d":"-Infinity"}', '{"n":2,"f":3.4028235e38,"d":5e-324}', '{"f":1e39}', '{"d":1e309}', '{"d":none}', '{"d":"0x1p3"}', '{"d":"1_0"}']
  expect: |
    1 | nan | -inf
    2 | 3.4028235e38 | 5e-324
  rejects: [out_of_range f, out_of_range d, malformed, bad_value d, bad_value d]

- id: bools
  columns: n UInt8, b Bool
  messages: ['{"n":1,"b":1}', '{"n":2,"b":"TRUE"}', '{"n":3,"b":"no"}', '{"n":4,"b":"0"}', '{"b":2}', '{"b":"maybe"}']
  expect: |
    1 | true
    2 | true
    3 | false
    4 | false
  rejects: [out_of_range b, bad_value b]

- id: anything-into-a-string
  columns: n UInt8, s String, l LowCardinality(String)
  messages: ['{"n":1,"s":1.50,"l":12345678901234567890123}', '{"n":2,"s":false,"l":{"a": "\u00e9"}}']
  expect: |
    1 | 1.50 | 12345678901234567890123
    2 | false | {"a": "\u00e9"}

- id: broken-text
  columns: n UInt8, s String
  messages:
    - !!binary eyJuIjoxLCJzIjoiY2Fm6SJ9 # "café" in Latin-1
    - '{"n":2,"s":"\ud83c"}'
    - '{"n":3,"s":"ok","other":"\ud83c"}'
    - "{\"n\":4,\"s\":\"a\nb\"}"
  expect: |
    2 | �
    3 | ok
  rejects: ['malformed: the JSON has "\xe9\"}" at byte 15, where UTF-8 should be', malformed]

- id: uuids-and-addresses
  columns: n UInt8, u UUID, a IPv4, b IPv6
  messages:
    - '{"n":1,"u":"6BA7B8109DAD11D180B400C04FD430C8","a":3221225985,"b":"::1"}'
    - '{"n":2,"u":"{6ba7b810-9dad-11d1-80b4-00c04fd430c8}","a":"::ffff:192.0.2.9"}'
    - '{"u":"6ba7b810-9dad-11d1-80b4-00c04fd430cg"}'
    - '{"a":"2001:db8::1"}'
    - '{"a":"010.0.0.1"}'
    - '{"b":"fe80::1%eth0"}'
  expect: |
    1 | 6ba7b810-9dad-11d1-80b4-00c04fd430c8 | 192.0.2.1 | ::1
    2 | 6ba7b810-9dad-11d1-80b4-00c04fd430c8 | 192.0.2.9 | ::
  rejects: [bad_value u, bad_value a, bad_value a, bad_value b]

- id: an-enum-without-zero
  columns: n UInt8, e Enum16('b' = 300, '7' = 5, 'a' = -2), x Nullable(Enum8('k' = 4)), l Array(Enum8('k' = 4))
  messages: ['{"n":1}', '{"n":2,"e":"7","x":"k","l":[null,4]}', '{"n":3,"e":"300"}', '{"e":7}', '{"e":65836}']
  expect: |
    1 | a | \N | []
    2 | 7 | k | ['k','k']
    3 | b | \N | []
  rejects: [bad_value e, bad_value e]

- id: null-and-empty-take-the-default
  columns: n UInt8, v Int32 DEFAULT 7, x Nullable(Int32) DEFAULT 8, l LowCardinality(String) DEFAULT 'd', a Array(UInt8) DEFAULT [n]
  messages: ['{"n":1,"v":null,"x":null,"l":null,"a":null}', '{"n":2,"v":"","x":"","l":"","a":""}', '{"n":3,"v":1,"x":"bad"}', '{"n":4}', '{"n":5,"v":0,"x":0,"l":"e","a":[]}']
  expect: |
    1 | 7 | \N | d | [1]
    2 | 7 | 8 |  | [2]
    4 | 7 | 8 | d | [4]
    5 | 0 | 0 | e | []
  rejects: [bad_value x]

- id: an-ephemeral-column-feeds-a-default
  columns: n UInt8, hexed String EPHEMERAL, plain String DEFAULT unhex(hexed)
  messages: ['{"n":1,"hexed":"6869"}']
  expect: |
    1 | hi

- id: default-mode-counts-each-change
  columns: n UInt8, d Decimal(3, 1), f Float32, c FixedString(2), t DateTime('UTC'), a Array(UInt8), e Enum8('x' = 1), v Int8 DEFAULT 9
  env: {ON_BAD_VALUE: default}
  messages:
    - '{"n":1,"d":-500,"f":1e99,"c":"NOR","t":"1960-01-01","a":[1,300,"x"],"v":"bad"}'
    - '{"n":2,"d":1000,"e":"unknown"}'
    - '{"n":3,"n":4,"c":"ab","t":"2031-02-30"}'
  expect: |
    1 | -99.9 | 3.4028235e38 | NO | 1970-01-01 00:00:00 | [1,255,0] | x | 0
    3 | 0 | 0 | ab | 1970-01-01 00:00:00 | [] | x | 9
  rejects: [bad_value e]
  changed: {n: 1, d: 1, f: 1, c: 1, t: 2, a: 2, v: 1}

- id: halt-mode-gives-the-reject
  columns: n UInt8
  env: {ON_BAD_VALUE: halt}
  messages: ['{"n":260}']
  rejects: ['out_of_range n: 260 is out of range for UInt8']
