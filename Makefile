.DEFAULT_GOAL := help

# A tag such as v1.2.3, or else the chart's version with the commit after it.
RELEASE = $(shell sed -n 's/^appVersion: //p' helm/sluice/Chart.yaml)
VERSION ?= $(or $(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null | sed 's/^v//'),$(RELEASE)-g$(or $(shell git rev-parse --short HEAD 2>/dev/null),unknown))
STAMP = -s -w -X main.version=$(VERSION)
TRIMPATH ?= -trimpath
DIST ?= dist
ARCHIVE = sluice-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
TAGS = $(shell sed -n 's/^  build-tags: \[\(.*\)\]/\1/p' .golangci.yml | tr -d ' ')
RDKAFKA_DIR = $(shell pkg-config --variable=libdir rdkafka)
FUZZTIME ?= 30s
RUNS ?= 1000000
# The linter's cache holds file paths. Those of another checkout would match none of its exclusions.
LINT_CACHE = $(CURDIR)/bin/lint-cache/$(shell pwd -P | cksum | cut -d' ' -f1)

# All tests use the race detector, so that their dependencies are compiled once.
# Most of them wait on a server, so more run at a time than a small machine has cores.
WITH_SERVERS = go run ./tests/testbed/with
GO_TEST = go test -race -count=1 -parallel 4 -timeout 30m
LONG_CLUSTER_TESTS = AZoneFails|ReplicasThatDiffer|RowsOnThree|TheStateOnTwo|RealReplicas/(a_write_of|a_receipt|a_census|a_letter|a_table|an_insert_with)|OneOfTwoReplicasFails/frozen

##@ Try it

.PHONY: help demo build kerberos
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' Makefile

demo: ## Load sample events on local servers, kill the worker, and show each row there once.
	go run ./tests/demo $(ARGS)

build: ## Build bin/sluice.
	go build -ldflags '$(STAMP)' -o bin/sluice .

kerberos: ## Build bin/sluice-kerberos. Needs pkg-config to find librdkafka 2.14 or later, with GSSAPI.
	pkg-config --print-errors --exists 'rdkafka >= 2.14'
	go build -tags dynamic -ldflags '$(STAMP) -r $(RDKAFKA_DIR)' -o bin/sluice-kerberos .

##@ Test it (these need Go, a C compiler, and Docker or npm; ARGS adds flags)

.PHONY: test check-clusters check-releases chaos sim bench bench-pipelines fuzz
test: ## Run the tests on real servers, with the race detector.
	$(WITH_SERVERS) $(GO_TEST) $(ARGS) ./...

check-clusters: ## Run the contract suite and the faults of clusters on true replicas and brokers. ARGS=-short is CI's form.
	$(WITH_SERVERS) $(GO_TEST) -tags clusters $(if $(filter -short,$(ARGS)),-skip '$(LONG_CLUSTER_TESTS)') $(ARGS) -run "^($$(grep -rl --include='*_test.go' '^//go:build clusters' tests | \
		xargs sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' | paste -sd'|' -))\$$" ./tests/cluster ./tests/contract

check-releases: ## Have ClickHouse 24.8, 25.8 and 26.11 judge what sluice would send them. Needs Python.
	go run ./tests/judge $(ARGS)

chaos: ## Kill and freeze real workers and servers under load, then audit every row.
	go run ./tests/chaos $(ARGS)

sim: ## Run RUNS simulated histories of faults.
	go run ./tests/sim/soak -runs $(RUNS) $(ARGS)

bench: ## Measure CPU and memory on the benchmark's workload.
	go run ./tests/bench $(ARGS)

bench-pipelines: ## Measure many pipelines in one process.
	go test ./tests/fleet -run '^$$' -bench . -benchtime 1x -timeout 30m $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME.
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' "$$file"); do \
			echo "$$target in $$file"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(ARGS) "$$(dirname "$$file")"; \
		done; \
	done

##@ Checks that need more tools

.PHONY: lint check-cdc check-mirror check-chart check-scaling check-monitoring check-image check-dist check-kerberos check-docker
lint: ## Lint all code. Needs golangci-lint, actionlint and shellcheck.
	go vet -tags $(TAGS) ./...
	GOLANGCI_LINT_CACHE='$(LINT_CACHE)' golangci-lint run
	actionlint
	shellcheck .ci/run packaging/*.sh

check-chart: ## Check the chart on a real API server. Needs helm, kube-apiserver, etcd, and KEDA_CRDS=folder.
	@test -d '$(KEDA_CRDS)' || { echo "Set KEDA_CRDS to a folder of KEDA's CRDs: config/crd/bases in its repository." >&2; exit 2; }
	KEDA_CRDS='$(abspath $(KEDA_CRDS))' $(GO_TEST) -tags chart -run '^TestChart' $(ARGS) ./tests/ship

check-scaling: ## Run the chart's pods as processes, from 0 workers to many and back. Needs helm.
	$(GO_TEST) -tags chart -run '^TestPods' $(ARGS) ./tests/ship

check-monitoring: ## Check the alerts, the dashboard and pushing. Needs prometheus, promtool and the push gateway.
	$(GO_TEST) -tags monitoring -run '^TestMonitoring' $(ARGS) ./tests/ship

check-image: ## Run the binary among only the image's files. Needs root on Debian, and docker-compose.
	$(GO_TEST) -tags image -run '^TestImage' $(ARGS) ./tests/ship

check-dist: ## Run the binaries that make dist and go install give. Needs helm.
	$(GO_TEST) -tags dist -run '^TestDist' $(ARGS) ./tests/ship

check-kerberos: kerberos ## Log in to a real broker through a real KDC. Needs MIT Kerberos's server too.
	bin/sluice-kerberos version
	$(GO_TEST) -tags dynamic,kerberos -ldflags '-r $(RDKAFKA_DIR)' -run Kerberos $(ARGS) ./tests/security

check-cdc: ## Copy real databases through real Debezium, and compare. Needs Java, Maven, PostgreSQL, mysqld, mysql and mongod.
	$(WITH_SERVERS) go test -count=1 -timeout 2h -v -tags cdc -run '^TestLive' ./tests/cdc $(ARGS)

check-mirror: ## Move a pipeline to a copy that MirrorMaker 2 made. Needs Java and Maven.
	$(GO_TEST) -tags mirror -run MirrorMaker $(ARGS) ./tests/cluster

check-docker: ## Run the tests of each package that has some for Docker alone.
	$(GO_TEST) -tags docker $(ARGS) $$(grep -rl --include='*_test.go' '^//go:build docker' . | xargs -n1 dirname | sort -u)

##@ Release it

.PHONY: docs dist clean
docs: ## Write docs/settings.md and the list of frozen names from the code.
	go test ./infra/config ./infra/cli -run 'Reference|Frozen' -update

dist: ## Put an archive with licences, the chart and checksums in dist/. Needs helm.
	rm -rf '$(DIST)/$(ARCHIVE)'
	go build $(TRIMPATH) -ldflags '$(STAMP)' -o '$(DIST)/$(ARCHIVE)/sluice' .
	cp -R LICENSE README.md docs '$(DIST)/$(ARCHIVE)/'
	packaging/licences.sh '$(DIST)/$(ARCHIVE)/licences'
	tar -C '$(DIST)' -czf '$(DIST)/$(ARCHIVE).tar.gz' '$(ARCHIVE)'
	rm -rf '$(DIST)/$(ARCHIVE)'
	helm package helm/sluice --version '$(VERSION)' --app-version '$(VERSION)' --destination '$(DIST)'
	cd '$(DIST)' && $(SHA256) '$(ARCHIVE).tar.gz' 'sluice-$(VERSION).tgz' >SHA256SUMS

clean: ## Remove bin/ and dist/.
	rm -rf bin dist
