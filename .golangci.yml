version: "2"

run:
  # Every tag that guards a file of this repository. tests/ship checks the list.
  build-tags: [docker, clusters, cdc, mirror, kerberos, chart, monitoring, image, dist]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sluice]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - nilerr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  settings:
    depguard:
      rules:
        core:
          files: ["${config-path}/offsets/**", "${config-path}/dedup/**", "${config-path}/coerce/**", "${config-path}/shard/**", "!$test"]
          deny:
            - {pkg: sluice/handler, desc: the core does not know its callers}
            - {pkg: sluice/infra, desc: the core does not know the outside}
            - {pkg: os, desc: the core does no I/O}
            - {pkg: net$, desc: the core does no I/O}
            - {pkg: net/http, desc: the core does no I/O}
            - {pkg: log, desc: the core returns what happened}
            - {pkg: github.com/confluentinc, desc: the core imports no driver}
            - {pkg: github.com/ClickHouse/clickhouse-go, desc: the core imports no driver}
        handler:
          files: ["${config-path}/handler/**", "!$test"]
          deny:
            - {pkg: sluice/infra, desc: handler works on the interfaces that it defines}
            - {pkg: github.com/ClickHouse, desc: handler imports no driver}
            - {pkg: github.com/confluentinc, desc: handler imports no driver}
            - {pkg: github.com/prometheus, desc: handler imports no driver}
            - {pkg: net/http, desc: handler imports no driver}
            - {pkg: database/sql, desc: handler imports no driver}
        product:
          files: ["!${config-path}/tests/**", "!$test"]
          deny:
            - {pkg: encoding/json, desc: use github.com/goccy/go-json}
            - {pkg: sluice/tests, desc: test code stays out of the binary}
            - {pkg: github.com/twmb/franz-go, desc: franz-go is for tests}
            - {pkg: github.com/stretchr, desc: testify is for tests}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
      ignore-enum-types: 'proto\.Error$' # ClickHouse has some 700 codes.
    forbidigo:
      forbid:
        - {pattern: '^(os\.Exit|log\.(Fatal|Panic).*)$', msg: only main.go exits}
        - {pattern: '^(fmt\.Print.*|print|println)$', msg: write to the writer or logger that was passed in}
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: the clock is passed in}
    gocognit:
      min-complexity: 35
    gosec:
      excludes:
        - G103 # unsafe: the fast path views bytes as columns.
        - G104 # errcheck reports these.
        - G115 # Narrowing an integer is what a column encoder is for.
        - G304 # Settings name the files that are read.
        - G404 # Jitter and ids need no secrecy.
        - G602 # It takes checked slice bounds for unchecked.
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: the clock is passed in, path-except: '^(offsets|dedup|coerce|shard|handler)/'}
      - {linters: [forbidigo], text: the clock is passed in, path: '_test\.go$'}
      - {linters: [forbidigo], text: only main.go exits, path: '(^|/)main(_test)?\.go$'}
      - {linters: [forbidigo], text: write to the writer, path: '^tests/|_test\.go$'}
      # Tests start programs, make up passwords and write files on purpose.
      - {linters: [gosec], path: '^tests/|_test\.go$'}
