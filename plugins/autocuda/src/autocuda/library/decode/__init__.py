"""Generation by the `generate` of transformers, with whole steps as CUDA graphs."""
