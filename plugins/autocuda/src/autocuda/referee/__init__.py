"""The referee: it builds, validates, measures, decides, commits or reverts, and records."""
