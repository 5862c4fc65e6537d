.PHONY: oldest-pytorch

# The oldest Python and PyTorch that tools/exporter/pyproject.toml allows.
OLDEST_PYTORCH := .cache/oldest-pytorch/bin/python

$(OLDEST_PYTORCH):
	tools/conda-create.sh .cache/oldest-pytorch python=3.10 pytorch-cpu=2.3.0 numpy=1.26 safetensors

oldest-pytorch: $(OLDEST_PYTORCH)
