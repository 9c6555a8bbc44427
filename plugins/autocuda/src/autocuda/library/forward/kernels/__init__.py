"""Triton kernels, and the functions that launch them. These take tensors of any strides."""
