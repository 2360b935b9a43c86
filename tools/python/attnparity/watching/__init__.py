"""Sees the attention calls of any PyTorch code. docs/reference/watch.md is the manual."""

from attnparity.watching.aligning import aligned
from attnparity.watching.capturing import capture
from attnparity.watching.watched import watch

__all__ = ["aligned", "capture", "watch"]
