"""Stops an agent's edit that the referee would reject later, and says why."""

from __future__ import annotations

from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.core.errors import name_some
from autocuda.core.filters import checked_out
from autocuda.core.paths import AGENTS, FOLDER
from autocuda.core.text import decode
from autocuda.project.globs import matches
from autocuda.records.ledger import Record
from autocuda.referee.edit_rules import broken_region_rule


def edit_objection(
    campaign: Campaign, call: Record, folder: Path, confined: bool, has_subagents: bool = False
) -> str | None:
    """`call` is an editing tool's input. A `confined` agent may not write outside the project."""
    path = (folder / Path(call.get("file_path") or call["notebook_path"]).expanduser()).resolve()
    agents = (campaign.common / AGENTS).resolve()
    if not confined and path.is_relative_to(agents):  # a subagent's, in a session
        number = (*path.relative_to(agents).parts, "")[0]
        if number.isdecimal():
            campaign = Campaign(campaign.home, campaign.tag, int(number))
    root, scratch = campaign.repo.root, campaign.scratch
    is_guarded = confined or path.is_relative_to(root) or path.is_relative_to(agents)
    if path.is_relative_to(scratch.resolve()) or not is_guarded:
        return None
    layout = CampaignConfig.of(campaign.whole).layout
    name = str(path.relative_to(root)) if path.is_relative_to(root) else None
    records = [".git", f"{FOLDER}/{campaign.tag}"]  # which a pattern such as ** would take in
    if not name and campaign.agent_number:
        return f"Edit only in your own worktree, {root}. Notes go in {scratch}."
    if not name or matches(name, records) or not layout.is_editable(name):
        editable = layout.editable_in_words()
        return (
            f"{name or path} is protected in the autocuda campaign {campaign.tag}: no verdict "
            "holds if what checks or times the kernel can change. Edit only "
            f"{name_some(editable)}. Notes and versions for a sweep go in {scratch}. For other "
            "work, the user must finish the campaign or leave its branch."
        )
    if has_subagents and not campaign.agent_number:
        return (
            f"This {name} is the checkout's, where the referee puts every agent's gains. A "
            "subagent edits only the worktree that its brief names, and the session edits nothing."
        )
    if (text := _after(path, call)) is None:
        return None
    breach = broken_region_rule(
        layout, name, checked_out(campaign.repo, "HEAD", name), text.encode()
    )
    return breach and f"The referee would reject this edit: {breach}. project-layout.md lists them."


def _after(path: Path, call: Record) -> str | None:
    """The file as the call would leave it, where that can be told."""
    if "content" in call:
        return str(call["content"])
    if not path.is_file():
        return None
    text = decode(path.read_bytes())
    for edit in call.get("edits", [call]):
        if "old_string" not in edit:
            return None
        most = -1 if edit.get("replace_all") else 1
        text = text.replace(edit["old_string"], edit["new_string"], most)
    return text
