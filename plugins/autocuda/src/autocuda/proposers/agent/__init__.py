"""A coding agent as the proposer: `autocuda run`'s loop, and the plugin's hooks."""

import os

ITERATION_VARIABLE = "AUTOCUDA_ITERATION"
WORKTREE_VARIABLE = "AUTOCUDA_WORKTREE"  # the agent's own, if there are several
MOST_AGENTS = 64

# All that an agent under `run` may ask for. None starts or ends a campaign, or changes its limits.
AGENT_COMMANDS = (
    *("trial", "tune", "sass", "profile", "inspect", "dump", "guide", "restore", "status"),
    *("log", "show", "note", "results", "doctor", "ceilings", "hotspots", "capture"),
    *("library", "plan"),
)


def in_iteration() -> bool:
    """Whether this process was started by an agent that `run` started."""
    return ITERATION_VARIABLE in os.environ
