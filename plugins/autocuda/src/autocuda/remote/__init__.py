"""GPUs on other machines: reaching them, renting them, and the worker that runs there."""
