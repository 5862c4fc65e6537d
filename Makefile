# Every target installs what it needs, into node_modules and .cache. `make help` lists them.
.DEFAULT_GOAL := wasm
.PHONY: help demo server worker wasm rebuild test test-slow test-relaxed sanitize lint format size fuzz soak soak-remote fixtures demo-data

include tools/environments.mk

help: ## Lists the targets
	@awk -F ':.*## ' '/^##@/ { print "\n" substr($$0, 5) } /^[a-z][^ ]*:.*## / { printf "  %-16s %s\n", $$1, $$2 }' \
		Makefile tools/bench.mk tools/environments.mk

##@ Try it

demo: wasm $(NODE_MODULES) ## Prints a real table's size, error and speed, and serves the film page (PORT=)
	@node tools/demo.js $(PORT)

# Without MODEL, the examples serve random rows. The Worker's 144 MB are more than its memory.
.cache/random-%.safetensors:
	@mkdir -p .cache
	node web/server/sample.js $@ $*

server: $(if $(MODEL),,.cache/random-100000.safetensors) ## Runs the Node service (MODEL= PORT=)
	node web/server/main.js "$(or $(MODEL),$<)" $(if $(PORT),--port $(PORT))

# These settings keep Wrangler off the network: the banner is what looks for updates.
WRANGLER := $(WITH_NEWEST_NODE) WRANGLER_SEND_METRICS=false WRANGLER_SEND_ERROR_REPORTS=false \
	WRANGLER_HIDE_BANNER=true WRANGLER_NO_SKILLS_UPDATE_PROMPTS=true CLOUDFLARE_CF_FETCH_ENABLED=false \
	tests/runtimes/node_modules/.bin/wrangler --config web/worker/wrangler.jsonc
WORKER_STATE ?= .cache/worker
upload = $(WRANGLER) r2 object put embag/$1.safetensors --file "$2" --local --persist-to $(WORKER_STATE)

worker: $(if $(MODEL),,.cache/random-2000000.safetensors) $(RUNTIME_TOOLS) ## Runs the Cloudflare Worker locally (MODEL= INDEX= PORT=)
	@$(call upload,model,$(or $(MODEL),$<))
	@$(if $(INDEX),$(call upload,index,$(INDEX)))
	@$(WRANGLER) dev --local --persist-to $(WORKER_STATE) $(if $(PORT),--port $(PORT))

##@ Build and check

wasm: ## The default: rebuilds each module whose C has changed (EMCC= for an Emscripten of your own)
	@EMCC="$(EMCC)" node tools/build/main.js

rebuild: ## Rebuilds every module
	@EMCC="$(EMCC)" node tools/build/main.js --force

ALL_TESTS := $(shell find tests -name '*.test.js' -not -path '*/node_modules/*' | sort)
# These spend their time in other programs, or on gigabytes of memory.
SLOW_TESTS := $(filter tests/export/% tests/memory/% tests/runtimes/% tests/sharing/browsers.% tests/examples/worker.% \
	tests/remote/s3.% tests/demo/training.% tests/docs/pytorch.% tests/docs/ranking.%,$(ALL_TESTS))
TESTS ?= $(filter-out $(SLOW_TESTS),$(ALL_TESTS))
NODE_TEST := --test --test-reporter=spec --test-concurrency=$(shell getconf _NPROCESSORS_ONLN)

test: wasm $(NODE_MODULES) ## Runs the quick tests, skipping those whose tools are not installed (TESTS=)
	@node $(NODE_TEST) $(TESTS)

test-slow: wasm $(NODE_MODULES) ## Runs the others: the exporter, other runtimes, bundlers, S3 and memory
	@node $(NODE_TEST) $(SLOW_TESTS)

KERNEL_TESTS := $(filter-out tests/fuzz/cli.test.js tests/fuzz/remote.test.js tests/search/recall.test.js, \
	$(wildcard $(foreach folder,tables catalogues models files search ops graphs calibrate fuzz,tests/$(folder)/*.test.js)))
# The operators' test of bounds misaligns buffers on purpose, which UBSan refuses. The engine's test needs
# wasm that is not compiled yet.
SANITIZED_TESTS ?= $(filter-out tests/ops/bounds.test.js tests/tables/engine.test.js,$(KERNEL_TESTS)) \
	$(addprefix tests/cli/,text.test.js columns.test.js parquet.test.js) tests/fuzz/cli.test.js \
	tests/remote/labels.test.js tests/remote/search.test.js \
	tests/pytorch/fixtures.test.js tests/sanitize/caught.js

# tests/sanitize/register.js says how.
sanitize: $(NODE_MODULES) $(TOOLCHAIN) ## Runs the kernels' tests under AddressSanitizer and UBSan
	@$(WITH_TOOLCHAIN) node tests/sanitize/build.js
	@node --import ./tests/sanitize/register.js $(NODE_TEST) $(SANITIZED_TESTS)

test-relaxed: wasm $(NODE_MODULES) $(NEWEST_NODE) ## Runs them on the relaxed build, and compares its bits with the plain one's
	@$(WITH_NEWEST_NODE) $(MAKE) --no-print-directory test TESTS="$(KERNEL_TESTS) tests/wasm/builds.test.js"
	@EMBAG_RELAXED=1 $(WITH_NEWEST_NODE) $(MAKE) --no-print-directory sanitize \
		SANITIZED_TESTS="$(wildcard tests/tables/search*.test.js) tests/graphs/results.test.js tests/calibrate/graph.test.js"

C_FILES = $(shell find src tests -name '*.[ch]' -not -path '*/node_modules/*' | sort)
NPM_BIN := node_modules/.bin

lint: $(NODE_MODULES) $(TOOLCHAIN) $(RUFF) ## Runs Biome, tsc, ruff, clang-format and clang-tidy
	$(NPM_BIN)/biome ci --error-on-warnings
	$(NPM_BIN)/tsc
	$(RUFF) check
	$(RUFF) format --check
	@$(TOOLCHAIN_BIN)/clang-format --dry-run --Werror $(C_FILES)
	@$(TOOLCHAIN_BIN)/clang-tidy --quiet $(filter %.c,$(C_FILES)) -- \
		$$($(WITH_TOOLCHAIN) emcc --cflags) -std=c11 -msimd128 -mbulk-memory -mrelaxed-simd

format: $(NODE_MODULES) $(TOOLCHAIN) $(RUFF) ## Formats all code
	@$(TOOLCHAIN_BIN)/clang-format -i $(C_FILES)
	$(RUFF) format
	$(NPM_BIN)/biome check --write

size: wasm $(NODE_MODULES) ## Holds each entry point's bundle to its limit
	@node tools/check-size.js

##@ Long runs, which CI leaves out

fuzz: wasm $(NODE_MODULES) ## Runs the fuzzers for longer (RUNS= SEED=)
	EMBAG_FUZZ_RUNS=$(or $(RUNS),20000) EMBAG_FUZZ_SEED=$(or $(SEED),$$(date +%s)) \
		node $(NODE_TEST) $(filter tests/fuzz/%,$(TESTS))

soak: wasm $(NODE_MODULES) ## Checks that memory stays flat over thousands of loads
	node --expose-gc tests/memory/soak.js

soak-remote: wasm $(NODE_MODULES) $(S3_SERVER) ## Serves a table of over 4 GiB from an S3 server that restarts (SECONDS=)
	node --expose-gc tests/remote/soak.js $(SECONDS)

##@ Write committed files again

fixtures: $(ORACLE) $(TORCHREC) ## Asks PyTorch, TorchRec and model2vec for the tests' expected values
	$(ORACLE) tests/pytorch/make_fixtures.py
	$(ORACLE) tests/ops/fixtures/operators.py
	$(ORACLE) tests/ops/fixtures/networks.py
	$(ORACLE) tests/calibrate/fixtures/observers.py
	$(call python_of,$(TORCHREC)) tests/torchrec/make_fixtures.py
	$(call python_of,$(TORCHREC)) tests/text/make_fixtures.py

demo-data: $(ORACLE) ## Trains the film table. It needs R with the package dslabs
	PYTHONPATH=tools/exporter $(ORACLE) web/films/training/train.py web/films/data

include tools/bench.mk
