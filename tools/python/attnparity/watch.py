"""Runs a Python script, and judges every attention call that it makes."""

from __future__ import annotations

import argparse
import runpy
import sys
import traceback
from pathlib import Path

from attnparity import _core
from attnparity.extras import needing

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_BAD_INPUT = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m attnparity.watch", description=__doc__, allow_abbrev=False)
    parser.add_argument("--verbose", action="store_true", help="print the whole report, not only one screen")
    for name, description in _core.report_formats().items():
        parser.add_argument(f"--{name}", metavar="FILE", help=f"save {description}; - is standard output")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="judge only one call in N")
    parser.add_argument("--profile", metavar="NAME", help="where every kernel may round: a name or a JSON file")
    parser.add_argument("script", type=Path)
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's own")
    return parser


def _run(script: Path, args: list[str]) -> str | None:
    """As `python SCRIPT ARGS` does. Returns how it ended, unless that was well."""
    sys.argv, sys.path[0] = [str(script), *args], str(script.resolve().parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        return f"exited with {stop.code!r}" if stop.code else None
    except (Exception, KeyboardInterrupt) as error:
        traceback.print_exc()
        return f"raised {type(error).__name__}"
    return None


def _watch(options: argparse.Namespace) -> int:
    with needing("compare"):
        from attnparity.watching import watch

    named = {name: path for name in _core.report_formats() if (path := getattr(options, name))}
    # The script may change folder.
    files = {name: Path(path).absolute() for name, path in named.items() if path != "-"}
    printed = [name for name in named if name not in files]
    if len(printed) > 1 or len(set(files.values())) < len(files):
        raise ValueError("two reports cannot go to one place")
    if not options.script.is_file():
        raise ValueError(f"there is no script {options.script}")
    for name, path in files.items():
        _core.require_room_for_report(name, path)

    with watch(every=options.every, profile=options.profile) as watched:
        ending = _run(options.script, options.args)
    report = watched.report
    report._core.set_title(options.script.name)
    if ending:
        report._core.leave_open(options.script.name, f"The script {ending}, so it may not have made all its calls.", "")
    print(report._core.render(printed[0]) if printed else report.details() if options.verbose else report)
    for name, path in files.items():
        report._core.save_as(name, path)
    return _EXIT_CODES[report.verdict]


def main() -> int:
    try:
        return _watch(_parser().parse_args())
    except (ValueError, ModuleNotFoundError) as error:
        print(f"attnparity: {error}", file=sys.stderr)
        return _BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
