"""Runs any PyTorch code in another arithmetic, or with another run's discrete choices."""
