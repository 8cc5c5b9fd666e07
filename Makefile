# Each target fetches the tools that it needs into TOOLS, once and without root.
TOOLS ?= .tools
include test/tools/tools.mk

# How many end-to-end tests run at once. They mostly wait, so this is above the number of cores.
PARALLEL ?= 8

export ROLLOUT_XDS_BIN := $(CURDIR)/bin/rollout-xds
export ROLLOUT_XDS_TOOLS := $(abspath $(TOOLS))
export ROLLOUT_XDS_ARGO := $(ARGO_TOOLS)

.DEFAULT_GOAL := help
.PHONY: help build tools test test-unit test-e2e test-system conformance fmt lint manifests demo lab bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

build: ## Build bin/rollout-xds (VERSION=v1.2.3 names a release)
	go build $(if $(VERSION),-ldflags='-X main.release=$(VERSION)') -o bin/rollout-xds ./cmd/rollout-xds

demo: build $(ENVOY) ## Walk a rollout through real Envoy, with no cluster (KEEP=1 leaves it up)
	@go build -o bin/demo ./test/demo && exec bin/demo $(if $(KEEP),-keep)

lab: build $(LAB_TOOLS) ## Start Kubernetes, Argo Rollouts, rollout-xds and Envoy, for Rollouts of your own
	@go build -o bin/playground ./test/playground && exec bin/playground

bench: build $(LAB_TOOLS) ## Measure against the targets in docs/performance.md (ARGS=--help lists the flags)
	@go build -o bin/bench ./bench && exec bin/bench $(ARGS)

test: test-unit test-e2e ## Run the unit and end-to-end tests

# "make lint" runs go vet, which would otherwise read every dependency again.
GO_TEST := go test -vet=off
# These start no goroutine, so the race detector would only slow them.
PURE := rollout-xds/(rollout(/input|/traffic)?|snapshot|internal/(config|cost|explain|gate|guard|inspect|manifest|readers|readers/istio|report|spelling))$$

test-unit: build $(TEST_TOOLS) ## Run the tests outside test/, the concurrent packages with the race detector
	$(GO_TEST) -timeout=10m $$(go list ./... | grep -E '$(PURE)')
	$(GO_TEST) -race -timeout=10m $$(go list ./... | grep -v -E -e '$(PURE)' -e /rollout-xds/test/ -e /rollout-xds/bench)

test-e2e: build $(TEST_TOOLS) ## Run the tests that drive real processes (RUN=regexp picks some, ARGO=1.9.3 another Argo)
	$(GO_TEST) -p=1 -count=1 -parallel=$(PARALLEL) -timeout=20m -run='$(RUN)' $$(go list ./... | grep -e /rollout-xds/test/ -e /rollout-xds/bench)

# The packages that have a test file behind the tag.
SYSTEM = $(sort $(dir $(shell grep -rlE '^//go:build .*\bsystem\b' --include='*_test.go' ./cmd ./internal ./test)))

test-system: build $(TEST_TOOLS) ## Run the tests that need a network namespace or Chromium
	$(GO_TEST) -tags=system -p=1 -count=1 -parallel=$(PARALLEL) -timeout=20m -run='$(RUN)' $(SYSTEM)

# It is a module of its own that takes minutes to compile, so it is linted here and not by "make lint".
conformance: build $(LAB_TOOLS) $(BIN)/golangci-lint ## Run the Gateway API's conformance suite (RUN=name picks one test)
	cd test/conformance && $(BIN)/golangci-lint run ./...
	cd test/conformance && go test -count=1 -parallel=$(PARALLEL) -timeout=40m -run-test='$(RUN)'
	@cat bin/conformance/report.yaml

fmt: $(BIN)/golangci-lint ## Format the code, and fold lines over 120 columns
	$(BIN)/golangci-lint fmt ./...

lint: $(BIN)/golangci-lint ## Run gofmt, go vet and golangci-lint
	@unformatted=$$(gofmt -l $$(go list -tags=system -f '{{.Dir}}' ./...)); test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags=system ./...
	$(BIN)/golangci-lint run ./...

tools: $(TEST_TOOLS) $(BIN)/golangci-lint ## Fetch every tool that the tests and the lab use

manifests: $(BIN)/helm ## Render deploy/manifests/rollout-xds.yaml from the Helm chart, and copy the alerts into that
	cp deploy/monitoring/alerts.yaml deploy/chart/files/alerts.yaml
	$(BIN)/helm template rollout-xds deploy/chart --namespace rollout-xds > deploy/manifests/rollout-xds.yaml
