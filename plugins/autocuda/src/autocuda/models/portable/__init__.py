"""Puts a solution to work on a model. It needs only PyTorch.

The referee times a solution through this code, and an exported package holds a copy of it.
"""
