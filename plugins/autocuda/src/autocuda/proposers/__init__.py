"""Who suggests changes. A proposer makes candidates; it never judges one."""
