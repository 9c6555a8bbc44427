"""Known optimisations as a proposer: those that come with autocuda, and the user's own."""
