"""Refuses a secret where it could not be masked: in code, and in names that are read back."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from autocuda.core.errors import Refusal, name_some
from autocuda.core.git import GitError, Repository
from autocuda.core.redaction import VALUE_OF, Secrets
from autocuda.core.secret_literals import literals_in
from autocuda.project.mentions import is_build_file, is_code
from autocuda.records.events import StartEvent, benchmarks_of


def require_none_added(secrets: Secrets, repo: Repository, base: str, tree: str) -> None:
    """To a file, or as a new file's name."""
    for path in repo.changed(base, tree):
        text = os.fsdecode(repo.read(tree, path) or b"")
        in_name = secrets.found_in(path)
        in_file = _new_literals(secrets, repo, base, path, text) | secrets.found_in(text)
        if not in_name and not in_file:
            continue
        old, shown = repo.read(base, path), secrets.masked(path)
        if old is None and in_name:
            raise refusal(f"The name of {shown}", in_name, "commit", "Rename the file")
        known = secrets.found_in(os.fsdecode(old or b""))
        if new := {value: what for value, what in in_file.items() if value not in known}:
            raise refusal(shown, new, "commit", "Take it out of the file")


def _new_literals(
    secrets: Secrets, repo: Repository, base: str, path: str, text: str
) -> dict[str, str]:
    """One that is committed already may stay, or move to another file."""

    def literals(text: str, path: str) -> dict[str, str]:
        bare = not is_code(path) or is_build_file(path) or path.endswith((".sh", ".bash"))
        return {} if "\0" in text else literals_in(text, bare=bare)

    def is_committed(value: str) -> bool:
        with suppress(GitError):  # as when no file holds it
            options = "--no-color", "--no-recurse-submodules", "-lIFz", "-f", "-"
            rows = repo.text("grep", *options, base, "--", stdin=os.fsencode(value)).split("\0")
            holders = (row.removeprefix(f"{base}:") for row in rows[:-1])
            return any(
                value in literals(os.fsdecode(repo.read(base, p) or b""), p) for p in holders
            )
        return False

    return {
        value: f"a literal value for {secrets.masked(name)}"
        for value, name in literals(text, path).items()
        if not is_committed(value)
    }


def require_none_in_names(secrets: Secrets, start: StartEvent) -> None:
    """For the record that opens a ledger."""
    if found := secrets.found_in(start["tag"]):
        raise refusal("The tag", found, "branch", "Use another --tag")
    for info in benchmarks_of(start).values():
        for state, axes in (dict.fromkeys(info.skipped) | info.states).items():
            if found := secrets.found_in(state + json.dumps(axes, ensure_ascii=False)):
                advice = "Leave it out of what the benchmark prints, or of the metric's pattern"
                raise refusal(f"The state {secrets.masked(state)}", found, "ledger", advice)
    for path in (*start["untracked"], *start["sitting"]["edited"]):
        # A folder named postgres-data says nothing of the password postgres.
        if found := {v: what for v, what in secrets.found_in(path).items() if not v.isalpha()}:
            raise refusal(f"The name of {secrets.masked(path)}", found, "ledger", "Rename the file")


def require_none_exported(secrets: Secrets, files: dict[str, bytes], advice: str) -> None:
    for name, data in files.items():
        if found := secrets.found_in(os.fsdecode(data)):
            what, otherwise = describe(found)
            raise Refusal(
                f"{name} would hold {what}, which is in the project's committed code. "
                f"{advice}{otherwise}."
            )


def refusal(holder: str, found: dict[str, str], barred_from: str, advice: str) -> Refusal:
    what, otherwise = describe(found)
    return Refusal(f"{holder} holds {what}, which no {barred_from} may. {advice}{otherwise}.")


def describe(found: dict[str, str]) -> tuple[str, str]:
    """What was found; and the way out of a false alarm, if a variable caused it."""
    what = name_some(sorted(set(found.values())))
    return what, "; or unset that variable, if it is no secret" if VALUE_OF in what else ""
