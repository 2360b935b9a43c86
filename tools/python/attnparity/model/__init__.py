"""Judges the attention of a transformers model, layer by layer. docs/models.md is the manual."""

try:
    from attnparity.model.capturing import capture
    from attnparity.model.compare import compare_model
    from attnparity.model.training import compare_training
except ModuleNotFoundError as error:
    raise ImportError(f"compare_model, compare_training and capture need torch and transformers 5: {error}") from error

__all__ = ["capture", "compare_model", "compare_training"]
