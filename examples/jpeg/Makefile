DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
PYTHON ?= python3
CFLAGS ?= -O2 -Wall -Wextra

# Any model from `image`, float[1, 3, 224, 224] in RGB from 0 to 1, to `probabilities`, float[1, N],
# and a file with the name of one class on each line.
MODEL = build/resnet50.onnx
CLASSES = build/classes.txt

build/classify: classify.c photo.c photo.h build/net/libnet.a
	$(CC) $(CFLAGS) -Ibuild/net -o $@ classify.c photo.c build/net/libnet.a \
		-lturbojpeg -lm -lpthread

build/net/libnet.a: $(MODEL)
	$(DNNC) $< --name net --weights file -o $(@D)
	$(MAKE) -C $(@D) library

build/resnet50.onnx:
	$(PYTHON) fetch_resnet.py build

run: build/classify
	$< build/net/net.weights $(CLASSES) "$(or $(PHOTO),$(error name a JPEG: make run PHOTO=cat.jpg))"

clean:
	rm -rf build

.PHONY: run clean
