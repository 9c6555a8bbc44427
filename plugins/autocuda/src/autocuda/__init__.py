"""A referee for CUDA optimisation: anyone may propose a change, and only the referee keeps it."""

__version__ = "0.6.0"
