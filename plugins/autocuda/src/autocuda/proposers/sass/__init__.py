"""The rewriter as a proposer: for a campaign's incumbent, or for one compiled file."""
