"""What `--gpu` names, where that is another machine."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from autocuda.core.errors import Refusal

HERE = "local"
_POD = "pod:"
_CARD = re.compile(r"-?\d*|(GPU|MIG)-.*")
_NAME = re.compile(r"\w[\w.:+@%-]*")  # so that ssh can never take one for an option
_FORM = "ssh://[USER@]HOST[:PORT][/FOLDER][?gpu=N]"


@dataclass(frozen=True)
class Target:
    name: str  # as the ledger has it
    host: str
    options: list[str] = field(default_factory=list)  # for ssh
    folder: str = ".cache/autocuda/remote"  # absolute, or from the home folder
    card: str | None = None

    @classmethod
    def parse(cls, name: str) -> Target:
        address, _, query = name.partition("?")
        fields = dict(parse_qsl(query))
        card = fields.pop("gpu", None)
        if fields or (query and not card):
            raise Refusal(f"{name!r} may end only with ?gpu=N, a GPU's index or UUID there.")
        if address.startswith(_POD):
            from autocuda.executors.pods.records import ssh_arguments

            return cls(name, *ssh_arguments(address.removeprefix(_POD)), card=card)
        try:
            url = urlsplit(address if "://" in address else f"ssh://{address}", "", False)
            options = ["-p", str(url.port)] if url.port is not None else []
        except ValueError as error:
            raise Refusal(f"{name!r} is no address ({error}). Write {_FORM}.") from None
        if url.password is not None:
            raise Refusal("An address may hold no password, as the ledger records it. Use a key.")
        # Not url.hostname, which is in lower case: names in an SSH config are not.
        host = re.sub(r":\d*$", "", url.netloc.rpartition("@")[2]).strip("[]")
        user = unquote(url.username or "")
        if url.scheme != "ssh" or not all(map(_NAME.fullmatch, [host, *filter(None, [user])])):
            raise Refusal(f"{name!r} names no GPU and no machine. Write an index, or {_FORM}.")
        folder = unquote(url.path).removeprefix("/~/").rstrip("/") or cls.folder
        return cls(name, host, options + (["-l", user] if user else []), folder, card)


def remote_of(gpu: str | None) -> str | None:
    """The machine that `--gpu` names, or None for this one. A rented pod is the default."""
    if gpu is None:
        from autocuda.executors.pods.records import default_target

        return default_target()
    return None if gpu == HERE or _CARD.fullmatch(gpu) else gpu


def names_a_card(gpu: str | None) -> bool:
    """Whether `--gpu` names one, and not just a machine."""
    return bool(gpu and (_CARD.fullmatch(gpu) or "?" in gpu))
