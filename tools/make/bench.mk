.PHONY: bench bench-against

PEERS := tests/bench/peers/node_modules/.package-lock.json
# The suites to run, as in `make bench SUITES="bag shapes"`: each is a file tests/bench/NAME.bench.js.
SUITES ?= bag pack search model ops

$(PEERS): tests/bench/peers/package-lock.json
	cd tests/bench/peers && npm ci --no-audit --no-fund

bench: wasm $(NODE_MODULES) $(PEERS) $(ORACLE) $(if $(filter limits,$(SUITES)),.cache/limits.wasm)
	@for suite in $(SUITES); do node tests/bench/$$suite.bench.js || exit 1; done

.cache/limits.wasm: tests/bench/limits.c $(TOOLCHAIN)
	$(WITH_TOOLCHAIN) emcc $< -O3 -msimd128 --no-entry -sINITIAL_MEMORY=384MB -o $@

# Races this checkout against a commit, as in `make bench-against COMMIT=ed99a3d`.
bench-against: wasm $(NODE_MODULES)
	@rm -rf .cache/against && mkdir -p .cache/against
	@git archive $(or $(COMMIT),HEAD) js generated package.json | tar -x -C .cache/against
	@node tests/bench/against.js

docs/images/speed.svg: docs/performance.md tools/draw-chart.js
	node tools/draw-chart.js
