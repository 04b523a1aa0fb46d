"""A $DNNC_EMULATOR that runs the model for its outputs, but makes its times up.

Its first argument is a JSON script, in which "kernels" maps a kernel's text to its milliseconds, or
to "fails" or "wrong". Any other kernel takes USUAL_MS. "overhead" is added to the whole run for
each listed kernel in it, and with "real_times" the model is timed after all. The build numbered
"interrupt_at" sends SIGTERM, since a shell's background jobs ignore SIGINT, to the process whose
id is in the file "pid" beside the script.
"""

import json
import os
import re
import signal
import sys
import time

USUAL_MS = 10.0


def kernels_in(source: str) -> dict[str, str]:
    """Each kernel's text, with its stages and without its name."""
    found = re.findall(
        r"^// ---- (\w+)\n(.*?)^KERNEL \w+(\(.*?)^}", source, re.MULTILINE | re.DOTALL
    )
    return {name: re.sub(r"//.*", "", stages) + own for name, stages, own in found}


def read(*parts: str) -> str:
    with open(os.path.join(*parts)) as file:
        return file.read()


def count_build(folder: str) -> int:
    with open(os.path.join(folder, "builds"), "a") as file:
        file.write(".")
        return file.tell()


def main(script_path: str, *command: str) -> None:
    script = json.loads(read(script_path))
    folder = os.path.dirname(script_path)
    listed = script.get("kernels", {})
    kernels = kernels_in(read(os.path.dirname(command[0]), "model.c"))
    fates = {name: listed.get(text, USUAL_MS) for name, text in kernels.items()}
    if "--outputs" in command:
        if count_build(folder) == script.get("interrupt_at"):
            os.kill(int(read(folder, "pid")), signal.SIGTERM)
            time.sleep(600)
        if "fails" in fates.values():
            sys.exit("the device refuses this kernel")
        if "wrong" in fates.values():
            os.spawnv(os.P_WAIT, command[0], list(command))
            with open(command[-1], "r+b") as outputs:
                outputs.seek(-4, os.SEEK_END)
                outputs.write(b"FFFF")
            return
    if "--outputs" in command or script.get("real_times"):
        os.execv(command[0], command)
    overhead = script.get("overhead", 0) * sum(text in listed for text in kernels.values())
    profile = [{"kernel": name, "ms": ms} for name, ms in fates.items()]
    whole = {"median_ms": sum(fates.values()) + overhead, "threads": 1, "device": "stand-in"}
    print(json.dumps(whole | {"profile": profile}))


if __name__ == "__main__":
    main(*sys.argv[1:])
