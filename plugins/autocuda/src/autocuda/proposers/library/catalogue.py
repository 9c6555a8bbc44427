"""All the entries on this machine, and which of them bear on a campaign."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from autocuda import library
from autocuda.campaign.config import CampaignConfig
from autocuda.core.errors import Refusal
from autocuda.core.text import decode, one_line
from autocuda.project.layout import Layout
from autocuda.project.yaml_model import suggestion
from autocuda.proposers.library.entry import (
    AnyEntry,
    OperatorEntry,
    StoredEntry,
    entries_kept,
    kind_of,
    read_built_in,
)

FORMAT = 1
BUILT_IN = Path(library.__file__).with_name("entries")


def own_folder() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "autocuda/library"


def why_no_folder() -> str | None:
    folder = own_folder()
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):  # noqa: PTH112
        return f"{nearest} is no folder, so it holds no entries. Move it, or set XDG_DATA_HOME."
    if not os.access(nearest, os.R_OK | os.X_OK):
        return f"{nearest} cannot be read. Change its permissions, or set XDG_DATA_HOME."
    return None


@dataclass(frozen=True)
class Catalogue:
    entries: list[AnyEntry]  # in the order in which they are tried
    unreadable: dict[str, str]  # why, by name

    @classmethod
    def read(cls) -> Catalogue:
        entries, unreadable = dict[str, AnyEntry](), {}
        if why := why_no_folder():
            unreadable[""] = why
        own = [] if why else sorted(own_folder().glob("[!.]*.json"))
        for path in (*sorted(BUILT_IN.glob("*.md")), *own):
            try:
                if path.stem in entries:
                    raise Refusal(f"{path} has the name of a built-in entry. Rename the file.")
                entries[path.stem] = read_built_in(path) if path.suffix == ".md" else _stored(path)
            except Refusal as refusal:
                unreadable[path.stem] = one_line(str(refusal))
            except OSError as error:
                why = f"{path} cannot be read ({error.strerror}). Mend that, or delete it."
                unreadable[path.stem] = one_line(why)
        return cls(sorted(entries.values(), key=lambda entry: entry.order), unreadable)

    def for_(self, layout: Layout) -> list[AnyEntry]:
        """Those for its kind of campaign."""
        return [entry for entry in self.entries if entry.kind == kind_of(layout)]

    def named(self, name: str) -> AnyEntry:
        known = {entry.name: entry for entry in self.entries}
        if name not in known:
            unknown = f"The library has no entry {name}.{suggestion(name, known)}"
            raise Refusal(self.unreadable.get(name, f"{unknown} `autocuda library list` has all."))
        return known[name]


def _stored(path: Path) -> StoredEntry:
    if not path.is_file():
        raise Refusal(f"{path} is no file, or is a link to none. Move it out of that folder.")
    if one_line(path.stem) != path.stem:
        raise Refusal(f"{path} has a name that cannot be printed. Rename the file.")
    try:
        saved = json.loads(decode(path.read_bytes()))
        if saved["format"] > FORMAT:
            raise Refusal(f"A newer autocuda wrote {path}. Upgrade to use it.")
        return StoredEntry.model_validate(saved | {"path": path})
    except ValidationError as error:
        why = "{loc[0]}: {msg}".format_map(error.errors()[0])
    except (ValueError, RecursionError) as error:
        why = str(error)
    except (KeyError, TypeError):
        why = "it names no format"
    raise Refusal(f"{path} is damaged ({why}). Delete it, and add its campaign again.")


def most_relevant(config: CampaignConfig, most: int) -> list[AnyEntry]:
    """By the words that they share with the campaign's names and its editable code."""
    kind, repo, ledger = kind_of(config.layout), config.campaign.repo, config.campaign.ledger
    entries = [e for e in Catalogue.read().entries if e.kind == kind or isinstance(e, StoredEntry)]
    if not entries:
        return []
    paths = list(filter(config.layout.is_editable, repo.entries("HEAD")))[:20]
    names = _words(" ".join([*config.infos, *paths]))
    code = _words(" ".join(decode(repo.read("HEAD", path) or b"") for path in paths))
    kept = entries_kept(ledger.trials())

    def relevance(entry: AnyEntry) -> float:
        """An operator's kernel is no example for another operator, unless their names meet."""
        own = _words(f"{entry.name} {entry.title} {entry.applies_to}")
        in_names = len(own & names) + len(_words(entry.name) & (names | code))
        if isinstance(entry, OperatorEntry):
            return in_names
        return in_names + (entry.kind == kind) + len(own & code) / (len(own) + 1)

    ranked = sorted((e for e in entries if e.name not in kept), key=relevance, reverse=True)
    return [entry for entry in ranked[:most] if relevance(entry) >= 1]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", text.lower())) - {"solution", "library", "kernel"}
