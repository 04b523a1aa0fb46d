DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx
CFLAGS ?= -O2 -Wall -Wextra

build/pipeline: pipeline.c build/digits/libdigits.a
	$(CC) $(CFLAGS) -Ibuild/digits -o $@ $^ -lOpenCL -lm -lpthread

build/digits/libdigits.a: $(DIGITS)
	$(DNNC) $< --name digits -t opencl -o $(@D)
	$(MAKE) -C $(@D) library

run: build/pipeline
	$<

clean:
	rm -rf build

.PHONY: run clean
