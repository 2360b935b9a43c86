"""Runs the gate on a PyTorch function."""

from attnparity.gating.run import gate

__all__ = ["gate"]
