DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx
CFLAGS ?= -O2 -Wall -Wextra

build/read_digit: read_digit.c build/shrink/libshrink.a build/digits/libdigits.a
	$(CC) $(CFLAGS) -Ibuild/shrink -Ibuild/digits -o $@ $^ -lm -lpthread

build/shrink/libshrink.a: shrink.onnx
	$(DNNC) $< --name shrink -o $(@D)
	$(MAKE) -C $(@D) library

build/digits/libdigits.a: $(DIGITS)
	$(DNNC) $< --name digits -o $(@D)
	$(MAKE) -C $(@D) library

run: build/read_digit
	$< <three.txt

clean:
	rm -rf build

.PHONY: run clean
