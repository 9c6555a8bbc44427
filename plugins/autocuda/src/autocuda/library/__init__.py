"""Optimisations from autocuda's library. A workspace holds copies, which are yours to edit.

These modules need PyTorch and Triton, and import nothing of autocuda.
"""
