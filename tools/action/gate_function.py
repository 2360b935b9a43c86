"""gate_function.py MODULE:NAME KEYWORDS REPORT: gates a Python function, with ap.gate's keywords as JSON."""

import json
import os
import pkgutil
import sys
from contextlib import nullcontext

import attnparity as ap

if __name__ == "__main__":
    name, keywords, report = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    sys.path[0] = os.getcwd()
    # A module may ask about the GPU as it is imported.
    with ap.emulate() if keywords.get("device") == "host:sm80" else nullcontext():
        function = pkgutil.resolve_name(name)
    try:
        ap.gate(function, **keywords).save(report)
    except (TypeError, ValueError) as error:  # An input cannot be used. What the function raises is a verdict.
        sys.exit(f"attnparity: {error}")
