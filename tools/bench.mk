##@ Benchmarks
.PHONY: bench bench-against bench-cli cli-fixtures zoo

PEERS := tests/bench/peers/node_modules/.package-lock.json
# The suites to run, as in `make bench SUITES="bag shapes"`: each is a file tests/bench/NAME.bench.js.
SUITES ?= bag pack search model ops graphs
# The Node that runs them. NODE=.cache/runtimes/bin/node is the newest, which is installed if need be.
NODE := node
HNSWLIB := tests/bench/peers/node_modules/hnswlib-node/build/Release/addon.node
ONNX := .cache/onnx/installed
RANKERS := .cache/rankers/index.json
SHOPS := .cache/shops/index.json
ZOO_LIBRARIES := .cache/zoo-python/installed
ZOO := .cache/zoo/exported
TRANSFORMERS := .cache/transformers/installed
MODEL2VEC := .cache/distil/installed
# What Python users read tables with.
CLI_PEERS := .cache/cli-peers/installed
SENTENCES := $(addprefix .cache/sentences/,e5-384.bin e5-256.bin mpnet-768.bin)
STATIC_SENTENCES := .cache/sentences/static-256.bin
DICTIONARIES := .cache/sentences/dictionaries

# The lock has zvec's binary for Linux on x64 alone, which `npm ci` refuses.
$(PEERS): tests/bench/peers/package-lock.json
	cd tests/bench/peers && npm install --no-save --no-audit --no-fund

# It comes as C++, and is compiled against the headers of the Node that is installed.
$(HNSWLIB): $(PEERS)
	cd tests/bench/peers && npm_config_nodedir="$$(node -p 'path.resolve(process.execPath, "../..")')" \
		npm rebuild --ignore-scripts=false hnswlib-node

bench: ## Times embag beside its peers (SUITES= ONLY= NODE= ENGINE=)
bench: wasm $(NODE_MODULES) $(PEERS) $(ORACLE) $(filter .cache/%,$(NODE)) \
		$(if $(filter limits,$(SUITES)),.cache/limits.wasm) $(if $(filter graphs,$(SUITES)),$(RANKERS)) \
		$(if $(filter shop,$(SUITES)),$(SHOPS)) \
		$(if $(filter search,$(SUITES)),$(SENTENCES)) $(if $(filter text,$(SUITES)),$(TORCHREC)) \
		$(if $(filter index,$(SUITES)),$(firstword $(SENTENCES)) $(HNSWLIB)) \
		$(if $(filter index%,$(SUITES)),$(STATIC_SENTENCES))
	@for suite in $(SUITES); do $(NODE) tests/bench/$$suite.bench.js || exit 1; done

# What PyTorch needs to write ONNX files, in a folder that goes on the PYTHONPATH.
$(ONNX): | $(ORACLE)
	$(ORACLE) -m pip install --quiet --no-deps --target $(@D) onnx==1.24.0 ml_dtypes==0.7.0 protobuf==7.37.1
	touch $@

$(RANKERS): $(TORCHREC) $(ONNX) $(wildcard tests/bench/*rankers.py) tests/export/families.py tests/export/exported.py \
		$(shell find tools/exporter -name '*.py')
	PYTHONPATH=tools/exporter:tests/export:$(dir $(ONNX)) .cache/torchrec/bin/python tests/bench/export_rankers.py $(@D)

$(SHOPS): $(ONNX) tests/bench/export_shops.py tests/export/shop.py $(shell find tools/exporter -name '*.py')
	PYTHONPATH=tools/exporter:tests/export:$(dir $(ONNX)) $(ORACLE) tests/bench/export_shops.py $(@D)

# The list is complete, and pip must add nothing to it: one of the libraries asks for the CUDA build of PyTorch.
$(ZOO_LIBRARIES): tests/zoo/requirements.txt | $(ORACLE)
	$(call install_over_oracle,--no-deps --requirement $<)

$(ZOO): $(ZOO_LIBRARIES) $(wildcard tests/zoo/*.py) $(shell find tools/exporter -name '*.py')
	PYTHONPATH=$(abspath tools/exporter) $(call python_of,$<) tests/zoo/export_zoo.py $(@D)
	touch $@

zoo: wasm $(NODE_MODULES) $(PEERS) $(ZOO) $(filter .cache/%,$(NODE)) ## Checks and times other people's models (ONLY= NODE=)
	@$(NODE) tests/zoo/run.js $(dir $(ZOO))

$(TRANSFORMERS): | $(ORACLE)
	$(call install_over_oracle,transformers==5.27.1)

$(MODEL2VEC): | $(ORACLE)
	$(call install_over_oracle,'model2vec[distill]==0.13.0')

# Downloads two models from Hugging Face, and runs them for about half an hour in all on two cores.
$(SENTENCES): | $(TRANSFORMERS) $(PEERS)
	.cache/transformers/bin/python tests/bench/embed_texts.py $@

# Needs Debian's tools, but installs nothing. The figures in the docs are from Debian 12's packages.
$(DICTIONARIES):
	rm -rf $@.part && mkdir -p $@.part
	cd $@.part && apt-get download dict-gcide dict-foldoc dict-jargon trans-de-en edict
	for package in $@.part/*.deb; do dpkg-deb --extract $$package $@.part && rm $$package || exit 1; done
	mv $@.part $@

$(STATIC_SENTENCES): | $(MODEL2VEC) $(PEERS) $(DICTIONARIES)
	.cache/distil/bin/python tests/bench/embed_texts.py $@

.cache/limits.wasm: tests/bench/limits.c $(TOOLCHAIN)
	$(WITH_TOOLCHAIN) emcc $< -O3 -msimd128 --no-entry -sINITIAL_MEMORY=384MB -o $@

$(CLI_PEERS): | $(ORACLE)
	$(call install_over_oracle,pandas==3.1.2 pyarrow==27.0.0 gensim==4.4.0)

bench-cli: wasm $(NODE_MODULES) $(CLI_PEERS) ## Times the command line beside Python (FORMATS=)
	@node tests/bench/cli.bench.js $(FORMATS)

cli-fixtures: $(CLI_PEERS) ## Has pandas and PyArrow write the command line's test files
	.cache/cli-peers/bin/python tests/cli/make_fixtures.py

bench-against: wasm $(NODE_MODULES) ## Races this checkout against a commit (COMMIT=)
	@rm -rf .cache/against && mkdir -p .cache/against
	@git archive $(or $(COMMIT),HEAD) js generated package.json | tar -x -C .cache/against
	@node tests/bench/against.js

docs/images/speed.svg: docs/performance.md tools/draw-chart.js
	node tools/draw-chart.js
