"""Entries for a forward pass without gradients, as of an encoder or a vision model."""
