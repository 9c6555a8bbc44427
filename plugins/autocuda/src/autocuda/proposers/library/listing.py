"""Entries as `library list` and `library show` give them."""

from __future__ import annotations

from autocuda.core.text import decode, one_line
from autocuda.proposers.library.entry import AnyEntry, ModelEntry, OperatorEntry, StoredEntry
from autocuda.proposers.library.models import modules_of
from autocuda.proposers.library.offers import Offers, PassedOver
from autocuda.proposers.library.operators import kernel_of
from autocuda.records.ledger import Record


def described(entry: AnyEntry) -> Record:
    own = entry.model_dump(include={"kind", "title", "applies_to", "needs", "gains"})
    is_built_in = not isinstance(entry, StoredEntry)
    return {"name": entry.name, **own, "built_in": is_built_in, "path": str(entry.path)}


def fit(entry: AnyEntry, offers: Offers | None) -> Record:
    """Whether `library try` would put it to a trial now. That is unknown with no campaign."""
    try:
        return {"fits": offers and bool(offers.candidate(entry)), "why_not": None}
    except PassedOver as why:
        return {"fits": False, "why_not": one_line(str(why)).rstrip(".")}


def code_of(entry: AnyEntry) -> dict[str, str]:
    if isinstance(entry, ModelEntry):
        return {path: decode(data) for path, data in modules_of(entry, lambda _: None).items()}
    if isinstance(entry, OperatorEntry):
        kernel = kernel_of(entry)
        return {f"solution{kernel.suffix}": decode(kernel.read_bytes())}
    return entry.files or {"change.patch": entry.patch}
