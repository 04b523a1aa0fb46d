"""Runs every case of tests/cases as a Windows program under Wine, and against musl."""

import argparse
import contextlib
import shlex
import sys
import tempfile
from pathlib import Path

from support import ROOT

from systems import SYSTEMS, verify, windows


def main() -> int:
    parser = argparse.ArgumentParser("python -m systems", description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["windows", "musl"])
    parser.add_argument("--cases", default="*", metavar="GLOB", help="of their names")
    parser.add_argument("--dnnc-flags", type=shlex.split, default=[], metavar="FLAGS")
    options = parser.parse_args()
    cases = sorted(path.parent for path in ROOT.glob(f"tests/cases/*/{options.cases}/model.onnx"))
    if not cases:
        parser.error(f"no case matches {options.cases}")
    failures = 0
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        needs_wine = any("DNNC_EMULATOR" in SYSTEMS[system] for system in options.systems)
        wine = stack.enter_context(windows(folder / "wine")) if needs_wine else {}
        for system in options.systems:
            passed = 0
            for case in cases:
                fault = verify(case, SYSTEMS[system] | wine, folder, *options.dnnc_flags)
                passed += fault is None
                if fault is not None:
                    print(f"{system}, {case.name}: FAILED\n{fault}", flush=True)
            print(f"{system}: {passed} of {len(cases)} cases pass", flush=True)
            failures += len(cases) - passed
    return 1 if failures else 0


sys.exit(main())
