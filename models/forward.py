"""Runs `python PACKAGE/NAME.py` as `python -m PACKAGE NAME`, for scripts that use the first form.

Each such NAME.py in bench/ and models/ is a symbolic link to this file, as is the __main__.py that
`python -m architectures` finds in models/.
"""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    link = Path(sys.argv[0])
    link = link.parent.resolve() / link.name
    command = link.parent if link.stem == "__main__" else link
    package = command.parent
    folders = [str(package.parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    # With -P, a folder named models or bench in the working folder cannot stand in for ours.
    module = [sys.executable, "-P", "-m", package.name]
    os.execv(sys.executable, [*module, command.stem.replace("_", "-"), *sys.argv[1:]])
