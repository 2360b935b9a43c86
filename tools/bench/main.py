"""Runs the benchmarks named, or all of them. Exits 1 if a target is missed."""

import argparse
import importlib
import sys
from pathlib import Path

# Each is a module beside this one, whose main() prints its figures and returns whether its targets were met.
PARTS = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py") if path.stem != "main")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    met = [importlib.import_module(part).main() for part in parser.parse_args().parts or PARTS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
