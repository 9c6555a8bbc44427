"""Many campaigns under one budget, each on a GPU of its own. Only `cluster` imports Ray."""
