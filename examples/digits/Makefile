DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx
TARGET = cpu
CFLAGS ?= -O2 -Wall -Wextra
BUNDLE = build/$(TARGET)
LIBRARIES = -lm -lpthread $(if $(filter opencl,$(TARGET)),-lOpenCL)

$(BUNDLE)/classify: classify.c $(BUNDLE)/libdigits.a
	$(CC) $(CFLAGS) -I$(BUNDLE) -o $@ $^ $(LIBRARIES)

$(BUNDLE)/libdigits.a: $(DIGITS)
	$(DNNC) $< --name digits -t $(TARGET) -o $(@D)
	$(MAKE) -C $(@D) library

run: $(BUNDLE)/classify
	$< seven.pgm

clean:
	rm -rf build

.PHONY: run clean
