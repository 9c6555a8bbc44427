"""A model's call as a graph of PyTorch's operators, which entries read and rewrite."""
