"""Stores what a campaign kept as an entry of the user's own."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.secret_checks import require_none_exported
from autocuda.campaign.status import status
from autocuda.core.errors import Refusal, name_some
from autocuda.core.figures import speedup
from autocuda.core.files import OWNER_ONLY, write_atomically
from autocuda.core.paths import recipe_owner
from autocuda.core.progress import Progress
from autocuda.operators import PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.reading import read_task
from autocuda.proposers.library.asking import ask
from autocuda.proposers.library.catalogue import BUILT_IN, own_folder, why_no_folder
from autocuda.proposers.library.entry import Gain, Needs, StoredEntry, kind_of
from autocuda.proposers.library.operators import function_like

_DIFF = "diff-tree", "-r", "--no-renames", "--patch", "--binary", "--full-index"
_APPLIES_TO = {
    "model": "A model that is built and used as {} is.",
    "operator": "A task that computes what {} does.",
    "project": "{}, in {}.",
}
_FIRST = -1  # as its campaign may have begun with the built-in entries


def add(
    config: CampaignConfig,
    name: str | None,
    applies_to: str | None,
    force: bool,
    progress: Progress,
) -> StoredEntry:
    """The caller holds the campaign's lock."""
    campaign, secrets = config.campaign, config.campaign.secrets
    name = name or re.sub(r"[^\w.+-]+", "-", f"{min(config.infos)}-{campaign.tag}", flags=re.A)[:80]
    if not re.fullmatch(r"\w[\w.+-]{0,79}", name, re.ASCII):
        raise Refusal(
            "Give a NAME of up to 80 ASCII letters, digits and _.+-, which starts with a letter, "
            "a digit or _."
        )
    if secrets.found_in(name):
        raise Refusal("The name holds a secret. Give another NAME.")
    if (BUILT_IN / f"{name}.md").exists():
        raise Refusal(f"{name} is a built-in entry. Give another NAME.")
    if why := why_no_folder():
        raise Refusal(why)
    path = own_folder() / f"{name}.json"
    taken = Refusal(f"The library already has {name}. Give another NAME, or --force to replace it.")
    if os.path.lexists(path) and not force:
        raise taken
    entry = _entry(config, applies_to, progress).model_copy(update={"path": path})
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        write_atomically(partial, json.dumps(entry.model_dump(), indent=1).encode(), OWNER_ONLY)
        (os.replace if force else os.link)(partial, path)
    except FileExistsError:
        raise taken from None
    finally:
        partial.unlink(missing_ok=True)
    return entry


def _entry(config: CampaignConfig, applies_to: str | None, progress: Progress) -> StoredEntry:
    campaign, repo, kind = config.campaign, config.campaign.repo, kind_of(config.layout)
    summary, masked = campaign.ledger.summary(), campaign.secrets.masked
    ends = summary.start["baseline"], summary.head
    # A recipe is for one compiler's output, and `sass` finds it again.
    if not (paths := [path for path in repo.changed(*ends) if not recipe_owner(path)]):
        raise Refusal(f"The campaign {campaign.tag} has kept no change to a source yet.")
    code = {"The patch": repo.run(*_DIFF, *ends, "--", *paths)}
    held = filter(
        config.layout.is_editable, repo.entries(summary.head) if kind != "project" else ()
    )
    files = {path: repo.read(summary.head, path) or b"" for path in held if not recipe_owner(path)}
    function = structure = None
    if kind == "operator" and list(files) == [PYTHON_SOLUTION]:
        task = read_task(campaign.home.root / TASK_FOLDER)
        function = None if task.is_model else function_like(task)
    lasting = {  # which no trial can change
        "The entry's copy of the task's reference": os.fsencode(
            function.reference if function else ""
        ),
        "The lines that the patch starts from": b"\n".join(
            re.findall(rb"(?m)^[- ](.*)", code["The patch"])
        ),
    }
    advice = "Take it out of the starting version, and add a campaign that starts from that"
    require_none_exported(campaign.secrets, lasting, advice)
    require_none_exported(campaign.secrets, files | code, "Take it out in a trial, and add again")
    if kind == "model":
        with suppress(Refusal):  # its machine may be gone, and it then fits only the same workload
            answers = ask(config, {"the model": {"structure": True}}, progress)
            structure = answers["the model"].get("structure")
    kept = list(campaign.ledger.kept())
    records, card = list(campaign.ledger.records()), summary.sitting["gpu"]
    tuned = {number for each in records if each["event"] == "tune" for number in each["trials"]}
    best = max(kept, key=lambda each: (each["trial"] not in tuned, each["speedup"] or 0))
    notes = [f"## {t['message'].strip()}\n\nIt gained {speedup(t['speedup'] or 1)}." for t in kept]
    if lessons := [e["text"] for e in records if e["event"] == "note"]:
        notes.append("\n".join(["## Lessons", "", *(f"- {each}" for each in lessons)]))
    benchmarks = name_some(list(config.infos))
    gain = Gain(
        card=card["name"] if card else "CPU",
        workload=benchmarks,
        speedup=status(campaign, running=False)["speedup"],
        against="the campaign's baseline",
    )
    return StoredEntry(
        format=1,
        title=masked(best["message"].partition("\n")[0]),
        applies_to=masked(applies_to or _APPLIES_TO[kind].format(benchmarks, name_some(paths))),
        order=_FIRST,
        needs=Needs(gpu=bool(card)),
        gains=[gain],
        notes=masked("\n\n".join(notes)),
        kind=kind,
        patch=os.fsdecode(code["The patch"]),
        files={path: os.fsdecode(data) for path, data in files.items()},
        task=repo.resolve(f"{summary.head}:{TASK_FOLDER}") if kind != "project" else None,
        structure=structure,
        function=function,
    )
