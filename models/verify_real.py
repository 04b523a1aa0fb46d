"""Runs `dnnc verify` on the real models, making those that are missing, and prints a table."""

import argparse
import sys

from real_models import DEFAULT_FOLDER, MODULES, ensure_case
from verification import add_dnnc_options, verify_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="names: " + " ".join(MODULES))
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    add_dnnc_options(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODULES]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(MODULES)}")

    folders = [DEFAULT_FOLDER / name for name in options.names or MODULES]
    for folder in folders:
        if not folder.exists():
            try:
                ensure_case(folder.name)
            except ModuleNotFoundError as error:
                sys.exit(f"{error}: to make {folder.name}, pip install -r models/requirements.txt")
    sys.exit(0 if verify_all(options, folders) else 1)


if __name__ == "__main__":
    main()
