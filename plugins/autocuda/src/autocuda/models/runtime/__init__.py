"""Runs a workload, and judges a solution on it."""
