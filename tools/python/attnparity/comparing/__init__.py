"""Tells whether two runs of a program differ by rounding or by a bug. docs/reference/runs.md is the manual."""

from attnparity.comparing.run import compare

__all__ = ["compare"]
