.PHONY: wasm rebuild

# Builds a module only if its sources' content differs from what generated/ was built from.
wasm:
	@EMCC="$(EMCC)" node tools/build/main.js

rebuild:
	@EMCC="$(EMCC)" node tools/build/main.js --force
