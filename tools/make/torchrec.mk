.PHONY: torchrec torchrec-fixtures

# The list is complete, and pip must add nothing to it: TorchRec asks for the CUDA build of FBGEMM.
$(TORCHREC): tools/make/torchrec-requirements.txt | $(ORACLE)
	$(call install_over_oracle,--no-deps --requirement $<)

torchrec: $(TORCHREC)

torchrec-fixtures: $(TORCHREC)
	.cache/torchrec/bin/python tests/torchrec/make_fixtures.py
