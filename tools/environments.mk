# Pinned tools. Each variable names a file that exists once the tool is installed, to use as a prerequisite.
NODE_MODULES := node_modules/.package-lock.json
TOOLCHAIN_BIN := .cache/toolchain/bin
TOOLCHAIN := $(TOOLCHAIN_BIN)/emcc
ORACLE := .cache/oracle/bin/python
RUFF := .cache/ruff/bin/ruff
# TorchRec, torchao and model2vec.
TORCHREC := .cache/torchrec/installed

# Goes before a command that runs emcc, which finds its own programs on the PATH.
WITH_TOOLCHAIN := PATH="$(abspath $(TOOLCHAIN_BIN)):$$PATH"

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

.PHONY: oracle
oracle: $(ORACLE)
