# Pinned tools. Each variable names a file that exists once the tool is installed, to use as a prerequisite.
NODE_MODULES := node_modules/.package-lock.json
TOOLCHAIN_BIN := .cache/toolchain/bin
TOOLCHAIN := $(TOOLCHAIN_BIN)/emcc
ORACLE := .cache/oracle/bin/python
RUFF := .cache/ruff/bin/ruff
# TorchRec, torchao and model2vec.
TORCHREC := .cache/torchrec/installed
# implicit and pandas.
IMPLICIT := .cache/implicit/installed
# The oldest Python and PyTorch that tools/exporter/pyproject.toml allows.
OLDEST_PYTORCH := .cache/oldest-pytorch/bin/python
NEWEST_NODE := .cache/runtimes/bin/node
# Bun has a folder of its own: it needs an older ICU than the newest Node does.
BUN := .cache/bun/bin/bun
S3_SERVER := .cache/seaweedfs/bin/weed
RUNTIME_TOOLS := tests/runtimes/node_modules/.package-lock.json

# Goes before a command that runs emcc, which finds its own programs on the PATH.
WITH_TOOLCHAIN := PATH="$(abspath $(TOOLCHAIN_BIN)):$$PATH"
WITH_NEWEST_NODE := PATH="$(abspath $(dir $(NEWEST_NODE))):$$PATH"

python_of = $(dir $1)bin/python

# The recipe for .cache/NAME/installed: a Python environment over the oracle's PyTorch, given pip's arguments.
define install_over_oracle
$(ORACLE) -m venv --system-site-packages --without-pip $(@D)
$(@D)/bin/python -m pip install --quiet $1
touch $@
endef

$(NODE_MODULES): package-lock.json
	npm ci --no-audit --no-fund

$(TOOLCHAIN):
	tools/conda-create.sh .cache/toolchain emscripten=3.1.58 clang-tools=19

$(ORACLE):
	tools/conda-create.sh .cache/oracle pytorch-cpu=2.14.1 numpy safetensors pip

$(RUFF):
	tools/conda-create.sh .cache/ruff ruff=0.16.9

# The list is complete, and pip must add nothing to it: TorchRec asks for the CUDA build of FBGEMM.
$(TORCHREC): tools/torchrec-requirements.txt | $(ORACLE)
	$(call install_over_oracle,--no-deps --requirement $<)

$(IMPLICIT): | $(ORACLE)
	$(call install_over_oracle,implicit==0.7.3 scipy==1.18.1 pandas==3.1.2)

$(OLDEST_PYTORCH):
	tools/conda-create.sh .cache/oldest-pytorch python=3.10 pytorch-cpu=2.3.0 numpy=1.26 safetensors

$(NEWEST_NODE):
	tools/conda-create.sh .cache/runtimes nodejs=26 deno=2.8

$(BUN):
	tools/conda-create.sh .cache/bun bun=1.3

$(S3_SERVER):
	tools/conda-create.sh .cache/seaweedfs seaweedfs=4.18

$(RUNTIME_TOOLS): tests/runtimes/package-lock.json | $(NEWEST_NODE)
	cd tests/runtimes && $(WITH_NEWEST_NODE) npm ci --no-audit --no-fund

##@ Install tools, and what the skipped tests need, with micromamba or conda
.PHONY: tools oracle torchrec implicit oldest-pytorch runtimes

tools: $(NODE_MODULES) $(TOOLCHAIN) $(RUFF) ## Emscripten and the linters
oracle: $(ORACLE) ## PyTorch
torchrec: $(TORCHREC) ## TorchRec, torchao and model2vec
implicit: $(IMPLICIT) ## implicit and pandas
oldest-pytorch: $(OLDEST_PYTORCH) ## The oldest Python and PyTorch that the exporter supports
runtimes: $(NEWEST_NODE) $(BUN) $(RUNTIME_TOOLS) $(S3_SERVER) ## The newest Node, Deno, Bun, bundlers, Wrangler and an S3 server
