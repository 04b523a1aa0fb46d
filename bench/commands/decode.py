"""Times language models in dnnc, ONNX Runtime and OpenVINO, which all get the same ONNX file.

A turn is a prompt of 256 tokens, and then 32 tokens one at a time. The runtimes take turns in an
order that rotates. Before that, each generates 64 greedy tokens; in fp32, dnnc's must be
ONNX Runtime's. llama.cpp, if it is asked for, converts the original of that file for itself.
Rounded weights are also judged by their KL divergence from float32, if the model has a tokenizer.
"""

import argparse
import importlib.util
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from bench import BenchmarkError
from bench.figures.views import decoding, rounding_cost
from bench.host.bandwidth import MemoryReader
from bench.host.deploy import cached_bundle
from bench.host.environment import FRAMEWORKS, find_dnnc, require
from bench.reports.record import write_json
from bench.runtimes import conversions, decoders
from bench.runtimes.decoders import Decoder, LanguageModel
from bench.runtimes.loaders import prepare_imports
from bench.timing.rounding_cost import calibrated_int4, load_tokenizer, mean_divergences
from models.command_line import UsageError, progress
from models.real import cases as real_models

MODELS = {"distilgpt2": "distilbert/distilgpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
PROMPT_TOKENS = 256
TIMED_TOKENS = 32
GREEDY_TOKENS = 64
LONGEST = PROMPT_TOKENS + TIMED_TOKENS
REFERENCE = "ONNX Runtime"
LLAMA_CPP_TYPES = {"fp32": ["F32"], "fp16": ["F16"], "int8": ["Q8_0"], "int4": ["Q4_0", "Q4_1"]}
REST_SECONDS = 0.1  # Lets the last runtime's threads stop spinning.


def is_rounded(runtime: str) -> bool:
    return runtime.startswith(("dnnc", "llama.cpp")) and not runtime.endswith(("fp32", "F32"))


@dataclass
class Result:
    same_tokens: int = 0  # How many greedy tokens agree with the reference's before one differs.
    prefill_seconds: list[float] = field(default_factory=list)
    token_seconds: list[float] = field(default_factory=list)
    # For rounded weights, in a model's first contest.
    divergence: float | None = None
    stored_bytes: int | None = None

    # What `Contest.settle` works out. Rates are in tokens per second.
    decode_rate: float = 0
    prefill_rate: float = 0
    decode_ratio: float = 0
    prefill_ratio: float = 0
    bandwidth_share: float | None = None  # Only for float32 weights.


@dataclass
class Contest:
    model: str
    threads: int
    step_bytes: int
    bandwidths: list[float] = field(default_factory=list)  # In bytes per second, for each round.
    results: dict[str, Result] = field(default_factory=dict)
    bandwidth: float = 0  # Their median.

    def settle(self) -> None:
        """Each ratio is against the faster of ONNX Runtime's two ways."""
        self.bandwidth = statistics.median(self.bandwidths)
        for result in self.results.values():
            result.decode_rate = 1 / statistics.median(result.token_seconds)
            result.prefill_rate = PROMPT_TOKENS / statistics.median(result.prefill_seconds)
        references = [it for name, it in self.results.items() if name.startswith(REFERENCE)]
        for name, result in self.results.items():
            result.decode_ratio = result.decode_rate / max(it.decode_rate for it in references)
            result.prefill_ratio = result.prefill_rate / max(it.prefill_rate for it in references)
            if not is_rounded(name):
                result.bandwidth_share = result.decode_rate * self.step_bytes / self.bandwidth


def find_case(name: str) -> Path:
    if name not in MODELS:
        return Path(name)

    if not (real_models.DEFAULT_FOLDER / name).exists():
        require(*FRAMEWORKS["torch"])
        real_models.ensure_case(name)
    return real_models.DEFAULT_FOLDER / name


def open_decoders(
    model: LanguageModel, builds: dict[str, Path], threads: int
) -> dict[str, Decoder]:

    session = decoders.onnxruntime_session(model, threads)
    opened: dict[str, Decoder] = {
        REFERENCE: decoders.OnnxRuntime(model, LONGEST, session),
        f"{REFERENCE}, IO binding": decoders.BoundOnnxRuntime(model, LONGEST, session),
    }
    if importlib.util.find_spec("openvino"):
        prepare_imports(hides_gpus=False)
        opened["OpenVINO"] = decoders.OpenVino(model, LONGEST, threads)
    else:
        progress("openvino is not installed, and is left out")
    for name, path in builds.items():
        kind = decoders.Dnnc if name.startswith("dnnc") else decoders.LlamaCpp
        opened[name] = kind(model, LONGEST, path, threads)
    return opened


def greedy_tokens(decoder: Decoder, prompt: list[int]) -> list[int]:
    decoder.reset()
    tokens: list[int] = []
    while len(tokens) < GREEDY_TOKENS:
        logits = decoder.prepare(tokens[-1:] or prompt)()
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def take_turn(decoder: Decoder, text: list[int], result: Result) -> None:
    time.sleep(REST_SECONDS)
    decoder.reset()
    for tokens in [text[:PROMPT_TOKENS], *([token] for token in text[PROMPT_TOKENS:])]:
        step = decoder.prepare(tokens)
        start = time.perf_counter()
        step()
        seconds = time.perf_counter() - start
        (result.token_seconds if len(tokens) == 1 else result.prefill_seconds).append(seconds)


def race(
    contest: Contest,
    decoders: dict[str, Decoder],
    prompt: list[int],
    memory: MemoryReader,
    rounds: int,
) -> None:
    generated = {name: greedy_tokens(decoder, prompt) for name, decoder in decoders.items()}
    expected = generated[REFERENCE]
    for name, tokens in generated.items():
        differing = (i for i, token in enumerate(tokens) if token != expected[i])
        contest.results[name] = Result(next(differing, GREEDY_TOKENS))
    text = ((prompt + expected) * LONGEST)[:LONGEST]
    order = list(decoders)
    for decoder in decoders.values():  # The first long prompt touches new memory.
        decoder.reset()
        decoder.prepare(text[:PROMPT_TOKENS])()
    for _ in range(rounds):
        time.sleep(REST_SECONDS)
        contest.bandwidths.append(memory.bytes_per_second(contest.threads))
        for name in order:
            take_turn(decoders[name], text, contest.results[name])
        order = order[1:] + order[:1]
    contest.settle()


def judge_rounding(contest: Contest, decoders: dict[str, Decoder], case: Path) -> None:
    rounded = {name: decoder for name, decoder in decoders.items() if is_rounded(name)}
    if not rounded or not (case / "tokenizer").is_dir():
        return
    progress(f"measuring what rounding costs {contest.model}")
    for name, mean in mean_divergences(decoders[REFERENCE], rounded, load_tokenizer(case)).items():
        contest.results[name].divergence = mean
        contest.results[name].stored_bytes = rounded[name].stored_bytes


def hold(
    case: Path, dnnc: Path, memory: MemoryReader, options: argparse.Namespace
) -> list[Contest]:

    model = LanguageModel.read(case / "model.onnx")
    ids = onnx.load_tensor(case / "test_data_set_0" / "input_0.pb")
    prompt = onnx.numpy_helper.to_array(ids)[0].tolist()
    builds = {}
    for kind in "fp32", *options.weight_types, *["int4-calibrated"] * options.calibrate:
        flags = ["--kv-cache", "--weights", "file", *options.dnnc_flags]
        flags += ["--weight-type", kind] if kind in options.weight_types else []
        folder = options.out / "decode" / f"{case.resolve().name}-{kind}"
        progress(f"bringing {folder.name} up to date")
        source = model.path
        if kind == "int4-calibrated":
            source = calibrated_int4(dnnc, model, folder.with_name(f"{folder.name}-model"))
        builds[f"dnnc {kind}"] = cached_bundle(dnnc, source, folder, flags)
    for kind in ("fp32", *options.weight_types) if options.peers else ():
        for theirs in LLAMA_CPP_TYPES[kind]:
            builds[f"llama.cpp {theirs}"] = conversions.for_llama_cpp(MODELS[case.name], theirs)
    step_bytes = model.step_bytes(PROMPT_TOKENS + TIMED_TOKENS // 2)
    contests = [Contest(case.resolve().name, threads, step_bytes) for threads in options.threads]
    for contest in contests:
        progress(f"timing {contest.model}, threads {contest.threads}")
        opened = open_decoders(model, builds, contest.threads)
        race(contest, opened, prompt, memory, options.rounds)
        if contest is contests[0]:
            judge_rounding(contest, opened, case)
        del opened  # Before the next contest opens its own.
    return contests


def run(options: argparse.Namespace) -> bool:
    if options.peers:
        if not set(options.names) <= set(MODELS):
            raise UsageError(f"llama.cpp cannot read ONNX, so it runs only {' and '.join(MODELS)}")
        require("llama_cpp", "sentencepiece", *FRAMEWORKS["torch"])
    cases = [find_case(name) for name in options.names or MODELS]
    if missing := [case for case in cases if not (case / "model.onnx").is_file()]:
        raise BenchmarkError(f"{missing[0]} holds no model.onnx")
    (options.out / "decode").mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    memory = MemoryReader(options.out / "decode")
    contests = [contest for case in cases for contest in hold(case, dnnc, memory, options)]
    record = write_json(options.out / "decode.json", dnnc, {"results": contests})
    print(decoding(record), rounding_cost(record), sep="\n")
    wrong = [c.model for c in contests if c.results["dnnc fp32"].same_tokens < GREEDY_TOKENS]
    if wrong:
        progress(f"dnnc's tokens differ from {REFERENCE}'s in {', '.join(dict.fromkeys(wrong))}")
    return not wrong
