# Dates and times. cases_test.go describes the fields.

- id: epoch-unit-by-size
  columns: n UInt8, t DateTime64(9, 'UTC')
  messages: ['{"n":1,"t":1900000000}', '{"n":2,"t":"1900000000123"}', '{"n":3,"t":1900000000123456}', '{"n":4,"t":1900000000123456789}',
    '{"n":5,"t":1900000000.1234567899}', '{"n":6,"t":-1.25}', '{"n":7,"t":1.900000000123e12}', '{"n":8,"t":20310203040506}', '{"t":99999999999}', '{"t":1e30}', '{"t":true}']
  expect: |
    1 | 2030-03-17 17:46:40.000000000
    2 | 2030-03-17 17:46:40.123000000
    3 | 2030-03-17 17:46:40.123456000
    4 | 2030-03-17 17:46:40.123456789
    5 | 2030-03-17 17:46:40.123456789
    6 | 1969-12-31 23:59:58.750000000
    7 | 2030-03-17 17:46:40.123000000
    8 | 2031-02-03 04:05:06.000000000
  rejects: [out_of_range t, out_of_range t, bad_value t]

- id: numbers-into-dates
  columns: n UInt8, d Date32
  messages: ['{"n":1,"d":-1}', '{"n":2,"d":1900000000}', '{"n":3,"d":20310203}', '{"n":4,"d":"20310203"}', '{"d":20310230}', '{"d":2932896}', '{"d":1.5}']
  expect: |
    1 | 1969-12-31
    2 | 2030-03-17
    3 | 2031-02-03
    4 | 2031-02-03
  rejects: [bad_value d, out_of_range d, bad_value d]

- id: a-spreadsheets-serial-is-no-epoch
  columns: n UInt8, d Date
  format: csv
  messages: ['1,22000', '2,47911', '3,47911.25']
  expect: |
    1 | 2030-03-27
  rejects: ['bad_value d: "47911" is not a value of type Date: it may be a spreadsheet', bad_value d]

- id: the-borders-of-each-type
  columns: n UInt8, a Date, b Date32, c DateTime('UTC'), d DateTime64(3, 'UTC'), e DateTime64(9, 'UTC')
  messages:
    - '{"n":1,"a":"1970-01-01","b":"1900-01-01","c":0,"d":"1900-01-01","e":"1900-01-01"}'
    - '{"n":2,"a":"2149-06-06","b":"2299-12-31","c":"2106-02-07 06:28:15","d":"2299-12-31 23:59:59.9999","e":"2262-04-11 23:47:16"}'
    - '{"a":"1969-12-31"}'
    - '{"a":"2149-06-07"}'
    - '{"b":"2300-01-01"}'
    - '{"c":"2106-02-07 06:28:16"}'
    - '{"d":"0001-01-01T00:00:00Z"}'
    - '{"e":"2262-04-11 23:47:17"}'
  expect: |
    1 | 1970-01-01 | 1900-01-01 | 1970-01-01 00:00:00 | 1900-01-01 00:00:00.000 | 1900-01-01 00:00:00.000000000
    2 | 2149-06-06 | 2299-12-31 | 2106-02-07 06:28:15 | 2299-12-31 23:59:59.999 | 2262-04-11 23:47:16.000000000
  rejects: [out_of_range a, out_of_range a, out_of_range b, out_of_range c, out_of_range d, out_of_range e]

- id: the-columns-zone-and-its-changes
  columns: n UInt8, t DateTime('Europe/Oslo')
  select: n, toString(t, 'UTC')
  messages: ['{"n":1,"t":"2031-07-01 12:00:00"}', '{"n":2,"t":"2031-01-01"}', '{"n":3,"t":"2031-10-26 02:30:00"}', '{"n":4,"t":"2031-03-30T02:30:00Z"}',
    '{"t":"2031-03-30 02:30:00"}', '{"t":"2031-07-01 12:00:00 CST"}']
  expect: |
    1 | 2031-07-01 10:00:00
    2 | 2030-12-31 23:00:00
    3 | 2031-10-26 00:30:00
    4 | 2031-03-30 02:30:00
  rejects: ['bad_value t: "2031-03-30 02:30:00" is not a value of type DateTime(''Europe/Oslo''): the clocks of Europe/Oslo skip that time', bad_value t]

- id: zone-layout-and-unit-by-column
  columns: n UInt8, a DateTime('UTC'), b Date, c Array(DateTime64(3, 'UTC')), d Date, e Date
  env: {TIME_ZONE: 'a=Asia/Tokyo,d=-08:00', TIME_LAYOUT: "%d/%m/%Y %H:%M,b='%m/%d/%Y|%b %d, %y',e=%Y-%d-%m", TIME_UNIT: c=ms}
  messages:
    - '{"n":1,"a":"03/04/2031 09:00","b":"03/04/2031","c":[1500],"d":"2031-02-03T04:00:00Z","e":"2031-03-04"}'
    - '{"n":2,"a":"2031-04-03T00:00:00Z","b":"Mar 4, 31"}'
    - '{"e":"2031-03-13"}'
  expect: |
    1 | 2031-04-03 00:00:00 | 2031-03-04 | ['1970-01-01 00:00:01.500'] | 2031-02-02 | 2031-04-03
    2 | 2031-04-03 00:00:00 | 2031-03-04 | [] | 1970-01-01 | 1970-01-01
  rejects: ['bad_value e: "2031-03-13" is not a value of type Date: it does not fit SLUICE_TIME_LAYOUT']

- id: one-unit-for-all-leaves-day-counts
  columns: n UInt8, t DateTime64(3, 'UTC'), d Date
  env: {TIME_UNIT: ms}
  messages: ['{"n":1,"t":22000,"d":22000}']
  expect: |
    1 | 1970-01-01 00:00:22.000 | 2030-03-27

- id: times-of-day
  columns: n UInt8, a Time, b Time64(3)
  messages: ['{"n":1,"a":"4:05 PM","b":"-838:59:59.1239"}', '{"n":2,"a":3661,"b":1.5}', '{"a":"1000:00:00"}', '{"a":"12:61"}']
  expect: |
    1 | 16:05:00 | -838:59:59.123
    2 | 01:01:01 | 00:00:01.500
  rejects: [out_of_range a, bad_value a]

- id: wrong-time-settings
  columns: n UInt8
  env: {TIME_ZONE: Local, TIME_LAYOUT: dd/MM/yyyy, TIME_UNIT: weeks}
  refused: ['SLUICE_TIME_ZONE: "Local" is not a time zone', 'SLUICE_TIME_LAYOUT: the layout "dd/MM/yyyy" must hold the year', 'SLUICE_TIME_UNIT: "weeks" is not']
