DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx
PYTHON ?= python3
TARGET = cpu

# The files are in a random order already, so the last fifth can be held out.
run: build/untrained.onnx
	$(DNNC) train $< -t $(TARGET) -i image=build/images.npy --labels build/labels.npy \
		--loss cross-entropy --optimizer adamw --lr 0.005 --schedule cosine --epochs 10 \
		--validate 0.2 --no-shuffle --chart build/loss.svg --for-inference -o build/trained.onnx

build/untrained.onnx: prepare.py $(DIGITS)
	$(PYTHON) $^ $(@D)

clean:
	rm -rf build

.PHONY: run clean
