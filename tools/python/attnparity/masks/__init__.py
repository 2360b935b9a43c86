"""Reads each way in which a caller can say which keys a query sees."""

from attnparity.masks.forms import Masks, is_causal_bias, read_masks

__all__ = ["Masks", "is_causal_bias", "read_masks"]
