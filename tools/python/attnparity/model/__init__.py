"""Builds the runs that compare a model's attention implementations. docs/reference/models.md is the manual."""

from attnparity.model.compare import compare_model
from attnparity.model.training import compare_training

__all__ = ["compare_model", "compare_training"]
