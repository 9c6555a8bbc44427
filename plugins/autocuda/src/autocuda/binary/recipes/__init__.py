"""Patches as text, and putting them into compiled files. It needs only a bare Python."""
