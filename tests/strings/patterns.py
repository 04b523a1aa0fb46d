"""Compares random regular expressions with ONNX Runtime's RE2, on random texts.

Each pattern serves RegexFullMatch and the Tokenizer, as its tokens and as a separator. What RE2
refuses, dnnc must refuse too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from support import DNNC, make_model, saved, write_case

LETTERS = "aaabbcAkKs1_ .-\n\u212a\u017féÉß\u03c3ςж€😀"
ATOMS = [
    *(it for it in LETTERS if it != "."),
    *[".", r"\.", r"\d", r"\w", r"\s", r"\W", r"\S", r"\pL", r"\p{Lu}", r"\PL", r"\p{^Ll}"],
    *[r"\x61", r"\x{e9}", r"\141", r"\n", r"\Qa.\E", "[ab]", "[^a]", "[a-zé]", r"[^\w\n]"],
    *["[[:upper:]]", "[[:^alpha:]_]", "[]a-]", "[é-€]", r"[\x{3a3}-\x{1F600}]", r"[^\PL\d]"],
]
POSITIONS = ["^", "$", r"\A", r"\z", r"\b", r"\B"]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,}", "{2,3}?", "{0}"]
GROUPS = ["(", "(?:", "(?i:", "(?s:", "(?m:", "(?-i:", "((?i)", "(?ms-U:"]
NOISE = [*"ab()[]{}*+?|^$\\-,:.012P<>=!iQEpxd", "(?", "[^", "[:", ":]", "{1", "\\p{", "L}", "alpha"]
BATCH = 40


def random_pattern(random: Random, depth: int = 0) -> str:
    def piece() -> str:
        if random.random() < 0.15:
            return random.choice(POSITIONS)
        is_group = depth < 2 and random.random() < 0.25
        inner = random_pattern(random, depth + 1) if is_group else ""
        atom = f"{random.choice(GROUPS)}{inner})" if is_group else random.choice(ATOMS)
        return atom + random.choice(REPEATS) * (random.random() < 0.5)

    counts = [random.choice([1, 1, 2, 2, 3, 0]) for _ in range(random.choice([1, 1, 2, 3]))]
    return "|".join("".join(piece() for _ in range(count)) for count in counts)


def full_match(pattern: str, output: str) -> onnx.NodeProto:
    return helper.make_node("RegexFullMatch", ["x"], [output], pattern=pattern)


def tokenizer(output: str, **rules: Any) -> onnx.NodeProto:
    attributes: dict[str, Any] = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | rules
    return helper.make_node("Tokenizer", ["x"], [output], domain="com.microsoft", **attributes)


def model_of(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    outputs = [node.output[0] for node in nodes]
    inputs = {"x": np.array([""], object)}
    return make_model(nodes, inputs, outputs, shapes={"x": ["n"]}, domains={"com.microsoft": 1})


def uses(random: Random, pattern: str) -> Iterator[onnx.NodeProto]:
    """The outputs are named after the pattern, so that a mismatch tells it."""
    yield full_match(pattern, f"full {pattern!r}")
    # ONNX Runtime reads out of bounds, or never ends, after some empty matches.
    solid = f"(?:{pattern}){random.choice(ATOMS)}"
    rules = {"mark": random.randrange(2), "mincharnum": random.choice([1, 1, 2])}
    if random.random() < 0.3:
        separators = [solid, r"\b_|-$"][: random.randint(1, 2)]
        yield tokenizer(f"separators {separators} {rules}", separators=separators, **rules)
    else:
        token = solid if r"\B" in pattern else f"(?:{pattern})"
        yield tokenizer(f"tokens {token!r} {rules}", tokenexp=token, **rules)


def is_valid(pattern: str) -> bool:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        onnxruntime.InferenceSession(
            model_of([full_match(pattern, "y")]).SerializeToString(), options
        )
    except Exception as error:  # ONNX Runtime's have no other base class
        assert "Invalid regex" in str(error)
        return False
    return True


def dnnc(*words: object) -> subprocess.CompletedProcess[str]:
    env = {"CFLAGS": "-O0"} | dict(os.environ)
    command = [DNNC, *map(str, words), "--no-validate"]
    return subprocess.run(command, capture_output=True, text=True, env=env, check=False)


def faults(folder: Path, seed: int, count: int = BATCH) -> Iterator[str]:
    """Tries `count` patterns from the grammar, and half as many that are mere punctuation."""
    random = Random(seed)
    nodes = [it for _ in range(count) for it in uses(random, random_pattern(random))]
    for _ in range(count // 2):
        noise = "".join(random.choices(NOISE, k=random.randint(1, 6)))
        node = full_match(noise, f"noise {noise!r}")
        if is_valid(noise):
            nodes.append(node)
        elif "pattern" not in dnnc(saved(folder, model_of([node])), "-o", folder / "bundle").stderr:
            yield f"RE2 refuses {noise!r}, and dnnc does not"
    lengths = [random.choice([0, 1, 1, 2, 2, 3, 4, 12]) for _ in range(400)]
    texts = ["".join(random.choices(LETTERS, k=length)) for length in lengths]
    texts += ["".join(random.choices(NOISE, k=length)) for length in lengths[:100]]
    model = model_of(list({node.output[0]: node for node in nodes}.values()))
    result = dnnc("verify", write_case(folder, model, {"x": np.array(texts, object)}))
    if result.returncode:
        yield result.stderr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    parser.add_argument("--batches", type=int, default=50, help=f"of {BATCH} patterns")
    options = parser.parse_args()
    count = 0
    for seed in range(options.seed, options.seed + options.batches):
        with tempfile.TemporaryDirectory(prefix="dnnc-patterns-") as scratch:
            for fault in faults(Path(scratch), seed):
                print(f"seed {seed}: {fault}", flush=True)
                count += 1
    print(f"{count} faults in {options.batches} batches")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
