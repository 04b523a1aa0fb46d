"""The commands of `python -m bench`: the options of each, and the packages that it needs."""

import sys
from functools import partial

from bench import options
from bench.host.environment import BASICS, require, use_checkout
from models.command_line import Command, dispatch, dnnc_flags, dnnc_program, names, quantized_form

BUILDING = (dnnc_program, dnnc_flags)
TIMING = (options.threads(), options.seconds, options.out)
ZOO_OR_FILES = names(
    "models of the zoo, ONNX files or folders with test data; by default the whole zoo",
    "NAME|FILE.onnx",
)

COMMANDS = {
    "compare": Command(
        [
            ZOO_OR_FILES,
            options.comparison,
            options.target,
            options.opencl_comparison,
            *TIMING,
            *BUILDING,
            options.tolerance,
        ],
        partial(require, *BASICS, "matplotlib"),
    ),
    "versus": Command(
        [
            options.versus,
            ZOO_OR_FILES,
            options.rounds,
            options.threads((1, 2)),
            options.out,
            dnnc_flags,
            options.tolerance,
        ],
        partial(require, *BASICS),
    ),
    "decode": Command(
        [
            names("distilgpt2, smollm2 or a folder with test data; by default those two", "MODEL"),
            options.decoding,
            options.rounds,
            options.threads(),
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS),
    ),
    "precision": Command(
        [
            names("by default resnet50, mobilenet_v2 and minilm"),
            quantized_form,
            options.isa_limit,
            *TIMING,
            *BUILDING,
        ],
        partial(require, *BASICS, "openvino"),
    ),
    "quantize": Command(
        [names("resnet50 or minilm; by default, both"), options.out, dnnc_program],
        partial(require, *BASICS, "skimage", "transformers"),
    ),
    "dynamic": Command(
        [names("minilm or lstm; by default, both"), *TIMING, *BUILDING, options.tolerance],
        partial(require, *BASICS),
    ),
    "packages": Command(
        [
            names("rapidocr, magika, piper-tts or faster-whisper; by default, all", "PACKAGE"),
            options.session_cache,
            options.rounds,
            options.out,
            *BUILDING,
            options.tolerance,
        ],
        partial(require, *BASICS, "scipy", "rapidocr", "magika", "piper", "faster_whisper"),
    ),
    "operators": Command([options.operators, options.out, *BUILDING], partial(require, *BASICS)),
    "text": Command(
        [options.rounds, options.threads((1, 2)), options.out, dnnc_program],
        partial(require, *BASICS, "sklearn", "skl2onnx"),
    ),
    "train": Command(
        [
            names("resnet18, mobilenet_v2, bert or lstm; by default, all"),
            options.training,
            options.rounds,
            options.threads((1, 2)),
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS, "torch", "torchvision", "transformers", "keras", "tensorflow"),
    ),
    "split": Command(
        [names("decoder or loop; by default, both"), options.rounds, options.out, dnnc_program],
        partial(require, *BASICS),
    ),
    "distributed": Command(
        [
            names("resnet18 or digits; by default, both"),
            options.distributed,
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS, "torch", "torchvision", "sklearn"),
    ),
    "classify": Command(
        [
            names("resnet18 or resnet50; by default, both"),
            options.targets,
            *BUILDING,
            options.tolerance,
        ],
        partial(require, *BASICS, "timm"),
    ),
    "gpu-resources": Command(
        [
            names("models of the zoo, ONNX files or .cl files; by default the zoo", "NAME|FILE"),
            options.vendor,
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS),
    ),
    "occupancy": Command(
        [
            names(
                "models of the zoo, decoder, detector, lstm-step or ONNX files; by default all "
                "but files",
                "NAME|FILE",
            ),
            options.occupancy,
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS, "pycparser"),
    ),
    "cores": Command(
        [
            names("models of the zoo or ONNX files; by default the zoo", "NAME|FILE"),
            options.worst_launches,
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS),
    ),
    "microcontroller": Command(
        [
            names("ds_cnn, mobilenet, resnet8 or autoencoder; by default, all"),
            options.worst_launches,
            options.out,
            *BUILDING,
        ],
        partial(require, *BASICS),
    ),
    "sets": Command(
        [
            names("models of the zoo or ONNX files; by default five of the zoo", "NAME|FILE"),
            options.seconds,
            options.out,
            *BUILDING,
            options.tolerance,
        ],
        partial(require, *BASICS),
    ),
    "browser": Command(
        [
            names("models of the zoo or folders with test data; by default three", "NAME|FOLDER"),
            options.onnxruntime_web,
            options.rounds,
            options.threads((1, 2)),
            options.out,
            *BUILDING,
            options.tolerance,
        ],
        partial(require, *BASICS),
    ),
    "scaling": Command(
        [options.scaling, options.target, dnnc_program], partial(require, "numpy", "onnx")
    ),
    "install": Command([options.wheel, options.out, dnnc_program], partial(require, *BASICS)),
    "figures": Command([options.figures], partial(require, "matplotlib")),
}

if __name__ == "__main__":
    use_checkout()
    dispatch("bench", COMMANDS, sys.argv[1:])
