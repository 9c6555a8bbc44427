"""Replacements that have a backward pass, and keep less for it."""
