"""Counts the instructions, RAM and flash of MLPerf Tiny's four networks on an emulated Cortex-M4.

Each is built with -Os for a part without an FPU, and its result is compared with ONNX Runtime's.
"Dense" is all that a run executes outside depthwise layers, pools and the final softmax.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

from bench.figures.microcontroller import microcontroller
from bench.host import environment
from bench.host.instruction_trace import instructions_by_function
from bench.reports.record import write_json
from bench.workloads.mlperf_tiny import ARCHITECTURES, multiply_adds, write_case
from models import ROOT
from models.command_line import progress

BOARD = ROOT / "examples" / "microcontroller"
EMULATION = ROOT / "tests" / "e2e" / "cortex_m"
FLAGS = "-mcpu=cortex-m4 -mfloat-abi=soft -Os -g"
STACK_BYTES = 4096
MAIN = """#include "model.h"
static int8_t input[MODEL_IN_X_QUANTIZELINEAR_OUTPUT_COUNT];
static int8_t output[640];
int main(void) {
    model_context *context;
    for (unsigned i = 0; i < sizeof input; i++)
        input[i] = (int8_t)(i * 2654435761U >> 24);
    return model_create(&context, NULL) || model_run(context, input, output);
}
"""
SOFT_FLOAT = re.compile(r"__aeabi_(c?[fd]|u?[il]2[fd])|__\w+[sd]f|(__ieee754_)?(exp|finite)f$")


def build_firmware(dnnc: Path, case: Path, flags: list[str]) -> Path:
    bundle = case / "bundle"
    environment.run([dnnc, case / "model.onnx", "--freestanding", *flags, "-o", bundle])
    tools = ["CC=arm-none-eabi-gcc", "AR=arm-none-eabi-ar", f"CFLAGS={FLAGS}"]
    environment.run(["make", "library", *tools], bundle)
    (bundle / "main.c").write_text(MAIN)
    sizes = f"--defsym=flash_bytes=1M,--defsym=ram_bytes=1M,--defsym=stack_bytes={STACK_BYTES}"
    linking = f"-lm -nostartfiles --specs=nano.specs -Wl,{sizes},--gc-sections -o firmware.elf -T"
    sources: list[str | Path] = [BOARD / "board.c", "main.c", "libmodel.a"]
    environment.run(
        ["arm-none-eabi-gcc", *FLAGS.split(), *sources, *linking.split(), BOARD / "memory.ld"],
        bundle,
    )
    return bundle / "firmware.elf"


def kind_of(functions: tuple[str, ...]) -> str:
    if functions[-1] == "main" or functions[-1].startswith("board_"):
        return "board"
    if SOFT_FLOAT.match(functions[-1]):
        return "soft_float"
    stage = next((it for it in functions if re.match(r"k\d+_", it)), functions[-1])
    if re.match(r"(k\d+_)?depthwise", stage):
        return "depthwise"
    return (
        "dense"
        if re.search("conv|gemm", stage) or not re.search("pool|softmax|dequant", stage)
        else "other"
    )


def measure(dnnc: Path, name: str, flags: list[str], shown: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder)
        write_case(name, case)
        tools = [f"CC={EMULATION}/cc", f"DNNC_EMULATOR={EMULATION}/emulate"]
        environment.run(["env", *tools, dnnc, "verify", case, "--freestanding", *flags])
        firmware = build_firmware(dnnc, case, flags)
        functions = instructions_by_function(firmware)
        listing = environment.run(["arm-none-eabi-size", "-A", firmware])
        symbols = environment.run(["arm-none-eabi-nm", "-S", "-t", "d", firmware])
    sections = {it: int(size) for it, size in re.findall(r"^\.(\w+) +(\d+)", listing, re.M)}
    passed = sum(map(int, re.findall(r"(\d+) b (?:input|output)$", symbols, re.M)))
    kinds: Counter[str] = Counter()
    stages: Counter[str] = Counter()
    for chain, count in functions.items():
        kinds[kind_of(chain)] += count
        stages[next((it for it in chain if re.match(r"k\d+_", it)), chain[-1])] += count
    for stage, count in stages.most_common(shown):
        print(f"{count:>12,}  {stage}")
    del kinds["board"]
    return {
        "model": name,
        "multiply_adds": multiply_adds(name),
        "instructions": dict(kinds),
        "ram": sections["data"] + sections["bss"] - passed,
        "code": sections["text"] + sections.get("rodata", 0),
        "weights": sections["weights"],
    }


def run(options: argparse.Namespace) -> bool:
    dnnc = environment.find_dnnc(options.dnnc)
    flags = ["--isa", "cortex-m", *options.dnnc_flags]
    results = []
    for name in options.names or ARCHITECTURES:
        progress(f"running {name}")
        results.append(measure(dnnc, name, flags, options.worst))
    options.out.mkdir(parents=True, exist_ok=True)
    record = write_json(options.out / "microcontroller.json", dnnc, {"results": results})
    print(microcontroller(record), end="")
    return True
