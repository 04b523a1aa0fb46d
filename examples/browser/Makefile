DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx
PYTHON ?= python3

build/digits.wasm: $(DIGITS)
	$(DNNC) $< --name digits --isa wasm -o $(@D)
	$(MAKE) -C $(@D)

run: build/digits.wasm
	$(PYTHON) serve.py

clean:
	rm -rf build

.PHONY: run clean
