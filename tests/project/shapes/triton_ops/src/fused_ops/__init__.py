"""Fused operators, in Triton."""
