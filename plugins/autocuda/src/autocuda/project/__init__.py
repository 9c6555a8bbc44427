"""The layout file: what it may say, and how one is drafted."""

LAYOUT_FILE = "project-layout.md"
RECIPE_FOLDER = "sass"  # with a folder for each benchmark
SCAFFOLD_FOLDER = "autocuda-bench"

# The card's arithmetic units, each with a ceiling of its own.
PIPES = ("fp64", "fp32", "fp16", "tensor_f64", "tensor_tf32", "tensor_tf32x3", "tensor_f16")
DEFAULT_PIPE = "fp32"


def recipe_owner(path: str) -> str | None:
    """The benchmark whose machine code this file patches, if it is a recipe."""
    parts = path.split("/")
    is_recipe = len(parts) == 3 and parts[0] == RECIPE_FOLDER and path.endswith(".recipe")
    return parts[1] if is_recipe else None
