"""Counts the instructions that a program executes on QEMU's Cortex-M4, by function.

QEMU logs each block of instructions when it first translates it, and its address whenever it runs.
The program's debug information then tells which inlined functions each instruction lies in.
"""

import subprocess
from collections import Counter
from pathlib import Path

from bench import BenchmarkError


def executed_addresses(program: Path) -> Counter[int]:
    """How often each instruction runs. The program must end through semihosting."""
    command = "qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none"
    logging = "-semihosting -d in_asm,exec,nochain -D /dev/stdout -kernel"
    blocks: dict[int, list[int]] = {}
    runs: Counter[bytes] = Counter()
    block: list[int] = []
    with subprocess.Popen(
        [*command.split(), *logging.split(), program], stdout=subprocess.PIPE
    ) as qemu:
        assert qemu.stdout
        for line in qemu.stdout:
            if line.startswith(b"Trace"):
                runs[line.split(b"/")[1]] += 1
            elif line.startswith(b"IN:"):
                block = []
            elif line.startswith(b"0x"):
                block.append(int(line[:10], 16))
                blocks[block[0]] = block
    if qemu.returncode:
        raise BenchmarkError(f"{program.name} ended with {qemu.returncode}")
    counts: Counter[int] = Counter()
    for start, times in runs.items():
        for address in blocks[int(start, 16)]:
            counts[address] += times
    return counts


def instructions_by_function(program: Path) -> Counter[tuple[str, ...]]:
    """Each key is a function, followed by those that it was inlined into."""
    counts = executed_addresses(program)
    found = subprocess.run(
        ["arm-none-eabi-addr2line", "-afi", "-e", program],
        input="\n".join(f"{address:x}" for address in counts),
        capture_output=True,
        text=True,
        check=True,
    )
    totals: Counter[tuple[str, ...]] = Counter()
    for entry in f"\n{found.stdout}".split("\n0x")[1:]:
        address, *lines = entry.splitlines()
        totals[tuple(lines[::2])] += counts[int(address, 16)]
    return totals
