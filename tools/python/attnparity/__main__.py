"""Starts the `attnparity` program, which the package carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / "attnparity", ["attnparity", *sys.argv[1:]])


if __name__ == "__main__":
    main()
