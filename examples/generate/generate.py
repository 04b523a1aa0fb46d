"""Continues a text with a language model: builds generate.c around it, and tokenises for that.

python -m models real-models smollm2
python examples/generate/generate.py models/zoo/real/smollm2 --chat "Why is the sky blue?"
"""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().with_name("generate.c")
ROOT = SOURCE.parents[2]


def find_dnnc() -> str:
    own = ROOT / "build" / "dnnc"
    found = shutil.which(os.environ.get("DNNC") or (str(own) if own.exists() else "dnnc"))
    return found or sys.exit("there is no dnnc; build it, or set DNNC")


def build(model: Path, folder: Path, flags: list[str]) -> Path:
    """Returns the program, which is built again only if something behind it has changed."""
    dnnc = find_dnnc()
    sources = [(str(p.resolve()), p.stat().st_mtime_ns) for p in (model, SOURCE, Path(dnnc))]
    stamp = folder / hashlib.sha256(repr((sources, flags)).encode()).hexdigest()
    if not stamp.exists():
        for old in folder.glob("[0-9a-f]" * len(stamp.name)):
            old.unlink()
        compile_model = [dnnc, str(model), "--kv-cache", "--name", "decoder", "-o", str(folder)]
        subprocess.run([*compile_model, *flags], check=True, stdout=sys.stderr)
        subprocess.run(["make", "-s", "libdecoder.a"], check=True, cwd=folder)
        libraries = ["-lm", "-lpthread", *(["-lOpenCL"] if "opencl" in flags else [])]
        cc = shlex.split(os.environ.get("CC", "cc"))
        link = [*cc, "-O2", "-I.", str(SOURCE), "libdecoder.a", *libraries, "-o", "generate"]
        subprocess.run(link, check=True, cwd=folder)
        stamp.touch()
    return folder.resolve() / "generate"


def print_as_text(command: list[str], tokenizer: Any) -> int:
    """A character may take several tokens, so text is held back until it is whole."""
    tokens: list[int] = []
    shown = ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        assert program.stdout and program.stderr
        for line in program.stdout:
            tokens.append(int(line))
            text = tokenizer.decode(tokens, clean_up_tokenization_spaces=False).rstrip("\ufffd")
            print(text[len(shown) :], end="", flush=True)
            shown = text
        print(flush=True)
        sys.stderr.write(program.stderr.read().decode(errors="replace"))
    return program.returncode


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="an ONNX file, or a folder with model.onnx")
    parser.add_argument("prompt")
    parser.add_argument("--tokenizer", help="a folder or a name; by default tokenizer/ beside it")
    parser.add_argument("--chat", action="store_true", help="ask the prompt as a chat's user")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=0, help="by default, all")
    parser.add_argument("--dnnc-flags", type=shlex.split, default=[], metavar="FLAGS")
    parser.add_argument("-o", dest="folder", type=Path, default=Path("build-generate"))
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    model = options.model / "model.onnx" if options.model.is_dir() else options.model
    if not model.is_file():
        sys.exit(f"{model} is not a file")
    if not options.tokenizer and not (model.parent / "tokenizer").is_dir():
        sys.exit(f"there is no tokenizer/ beside {model}; give --tokenizer")

    import transformers

    name = options.tokenizer or model.parent / "tokenizer"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    text = options.prompt
    if options.chat:
        turns = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    ids = tokenizer.encode(text, add_special_tokens=not options.chat)
    if not ids:
        sys.exit("the prompt is empty")

    program = build(model, options.folder, options.dnnc_flags)
    command = [str(program), "--weights", str(program.with_name("decoder.weights"))]
    for flag in "tokens", "temperature", "seed", "threads":
        command += [f"--{flag}", str(getattr(options, flag))]
    if tokenizer.eos_token_id is not None:
        command += ["--stop", str(tokenizer.eos_token_id)]
    return print_as_text([*command, *map(str, ids)], tokenizer)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"generate.py: {error}")
