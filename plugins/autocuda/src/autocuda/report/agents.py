"""Several agents at work, as a terminal shows them."""

from autocuda.core.figures import table
from autocuda.core.words import clip, duration
from autocuda.records.results import AgentStatus


def brief_in_words(kind: str, version: int | None, focus: str | None) -> str:
    return (
        kind + (f" trial {version}" if version else "") + (f" {clip(focus, 40)}" if focus else "")
    )


def show_agents(agents: list[AgentStatus]) -> list[str]:
    rows = [
        [
            str(each["agent_number"]),
            clip(each["model"] or each["agent"], 30),
            brief_in_words(each["stage"], each["version"], each["focus"]),
            f"{each['doing']} ({duration(round(each['seconds']))})",
            clip(each["plan"] or "", 300),
        ]
        for each in agents
    ]
    return table([["agent", "model", "brief", "doing", "plan"], *rows], right=(0,)) if rows else []
