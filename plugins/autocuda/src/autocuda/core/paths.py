"""The names of autocuda's own files and folders in a project."""

from __future__ import annotations

from pathlib import Path

LAYOUT_FILE = "project-layout.md"
FOLDER = "experiments"  # with a folder for each campaign
CAPTURES = ".captures"  # in that folder, with one for each kernel
AGENTS = "agents"  # in a campaign's folder, with one for each agent, by its number
WORKTREE = ".worktree"  # in either folder
JOURNAL = "journal"  # in a slot's home
RECIPE_FOLDER = "sass"  # with a folder for each benchmark
CHECK_LOGS = "autocuda-check"  # in the git directory
AGENT_SETTINGS = "autocuda-agent-"  # opens the name of a folder there, for each client
SCAFFOLD_FOLDER = "autocuda-bench"


def recipe_owner(path: str) -> str | None:
    """The benchmark whose machine code this file patches, if it is a recipe."""
    parts = path.split("/")
    is_recipe = len(parts) == 3 and parts[0] == RECIPE_FOLDER and path.endswith(".recipe")
    return parts[1] if is_recipe else None


def campaign_folder_of(folder: Path) -> Path:
    """That of the campaign, if this is one of its agents'. Otherwise the same."""
    is_an_agents = folder.parent.name == AGENTS and folder.name.isdecimal()
    return folder.parent.parent if is_an_agents else folder


def agent_folder_around(path: Path) -> Path | None:
    """The folder of the agent whose worktree or slots hold this path."""
    for inner in (path, *path.parents):
        if inner.name in (WORKTREE, ".slots") and campaign_folder_of(inner.parent) != inner.parent:
            return inner.parent
    return None
