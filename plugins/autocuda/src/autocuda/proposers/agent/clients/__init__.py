"""The agents' command-line clients. Each is a module here, which defines `CLIENT`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from autocuda.records.runs import NO_AGENT

if TYPE_CHECKING:
    from autocuda.proposers.agent.client import Client

# Every client, and whether it reports its cost. The others' spending is bounded in tokens.
REPORTS_COST = {"claude": True, "codex": False}


def client_named(name: str) -> type[Client]:
    client: type[Client] = import_module(f"{__name__}.{name}").CLIENT
    return client


def require_client(name: str) -> None:
    if name != NO_AGENT:
        client_named(name).find()
