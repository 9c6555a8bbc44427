"""Faster orders, registers and flags for the multiply-adds of a kernel's hot blocks."""
