"""Turns ledger records into text. It knows their keys, and nothing else of the referee."""
