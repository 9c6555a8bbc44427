"""Answers Claude Code's hooks inside a campaign. The plugin's hooks/gate.py and `run` call it."""

import json
import sys
from pathlib import Path

import click

from autocuda.campaign.campaign import Campaign
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.proposers.agent import in_iteration
from autocuda.proposers.agent.shell import command_objection
from autocuda.records.ledger import Record


@click.command(hidden=True)
@click.option("--loop", type=Path, help="The session's file, if it runs /autocuda:optimize.")
@click.option("--json", "as_json", is_flag=True, help="It always prints JSON.")
def hook(loop: Path | None, as_json: bool) -> None:
    """Read a hook's event from stdin, and print the answer."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        folder = Path(event["cwd"])
    except (ValueError, KeyError, TypeError):
        raise Refusal("stdin holds no hook's event. This command is for Claude Code.") from None
    click.echo(json.dumps(_answer(event, folder, loop)))


def _answer(event: Record, folder: Path, loop: Path | None) -> Record:
    """Every tool call waits for this, so each branch imports only what it needs."""
    name, confined = event["hook_event_name"], in_iteration()
    own = Campaign.current(Repository(Path.cwd()))
    if not own or (campaign := own.whole).ledger.summary().finished:
        return _deny("The campaign is no longer open here. End your turn." if confined else "")
    agents, by_subagent = None, "agent_id" in event
    if loop:
        from autocuda.proposers.agent import keep_going

        keep_going.note_beginning(campaign, loop)
        agents = keep_going.agents_of(loop)
    if name == "SessionStart":
        if agents:
            text = keep_going.restored_role(campaign, agents, by_subagent)
        else:
            text = _restored_brief(own, confined)
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
    if name == "Stop" and loop:
        reason = keep_going.reason_to_go_on(campaign, loop)
        return {"decision": "block", "reason": reason} if reason else {}
    if name != "PreToolUse" or event["tool_name"] == "Skill":
        return {}
    call = event["tool_input"]
    if event["tool_name"] != "Bash":
        from autocuda.proposers.agent.guard import edit_objection

        return _deny(edit_objection(own, call, folder, confined, has_subagents=bool(agents)))
    if confined:
        return _deny(command_objection(call["command"]))
    if loop:
        return _deny(keep_going.call_objection(campaign, loop, call["command"], by_subagent))
    return {}


def _restored_brief(campaign: Campaign, confined: bool) -> str:
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.agent.brief import restored_brief
    from autocuda.proposers.agent.history import History

    return restored_brief(CampaignConfig.of(campaign), History.of(campaign), confined)


def _deny(reason: str | None) -> Record:
    """With no reason it has no opinion, and the client's own permissions decide."""
    if not reason:
        return {}
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
