"""Judges each call of a function as it is made."""

from attnparity.checking_calls.wrapper import checked

__all__ = ["checked"]
