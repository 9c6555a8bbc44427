"""Triton kernels for training. They compute in float32, and round once."""
