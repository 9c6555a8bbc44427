"""Overlays: a command sees the user's data in its slot, and whatever it writes stays in the slot.

Each command gets a mount namespace of its own. So no mount outlives it, and the referee may change
a slot between commands, which the kernel does not allow under a mounted overlay.
"""

from __future__ import annotations

import ctypes
import os
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_RECURSIVE_SLAVE, _DETACH = 0x4000 | 0x80000, 2
_LIBC = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Overlay:
    """Mounted on its own upper folder, so that from outside that shows just what was written."""

    lower: Path
    upper: Path
    hidden: Sequence[str]  # paths of the lower folder that do not show
    work: Path  # a folder for the kernel's use, on the upper one's file system

    def shows(self, path: Path) -> bool:
        """Whether the lower folder supplies this path."""
        if not (path := path.resolve()).is_relative_to(upper := self.upper.resolve()):
            return False
        name = path.relative_to(upper)
        return (self.lower / name).exists() and not any(map(name.is_relative_to, self.hidden))


class Namespace:
    """Raises OSError where the system allows no namespace, or no such overlay."""

    def __init__(self, overlays: Sequence[Overlay]) -> None:
        self._descriptors: list[int] = []
        self._work: list[tempfile.TemporaryDirectory[str]] = []
        try:
            with self._mounting(_unshare, overlays) as pid:
                for kind in ("user", "mnt"):
                    if not (own := Path(f"/proc/{pid}/ns/{kind}")).samefile(
                        f"/proc/self/ns/{kind}"
                    ):
                        self._descriptors.append(os.open(own, os.O_RDONLY))
        except BaseException:
            self.close()
            raise

    def mount(self, overlays: Sequence[Overlay]) -> None:
        """In place of any earlier mount of the same slot, for a process that is running."""
        with self._mounting(self._join, overlays):
            pass

    def entering(self, folder: Path) -> Callable[[], None]:
        """For a child to call before it starts its program."""

        def enter() -> None:
            self._join()
            os.chdir(folder)

        return _in_child(enter)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
        while self._work:
            self._work.pop().cleanup()

    def _join(self) -> None:
        for descriptor in self._descriptors:
            _call("setns", descriptor, 0)

    @contextmanager
    def _mounting(self, enter: Callable[[], None], overlays: Sequence[Overlay]) -> Iterator[int]:
        """Gives the id of a process in the namespace."""
        works = [
            tempfile.TemporaryDirectory(dir=each.work, ignore_cleanup_errors=True)
            for each in overlays
        ]
        self._work += works

        def prepare() -> None:
            enter()
            for overlay, work in zip(overlays, works, strict=True):
                # A slot may be being made afresh while a server starts, or the user's folder gone.
                with suppress(FileNotFoundError):
                    _mount(overlay, Path(work.name))

        with subprocess.Popen(
            ["/bin/sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=_in_child(prepare),
            start_new_session=True,
        ) as holder:
            assert holder.stdout
            if (said := holder.stdout.readline()) != b"\n":
                raise OSError(f"no overlay can be mounted: {os.fsdecode(said).strip()}")
            yield holder.pid


def is_whiteout(path: Path) -> bool:
    """In an upper folder, the mark of a lower file that was removed."""
    return not path.is_symlink() and path.is_char_device()


def is_opaque(folder: Path | str) -> bool:
    """In an upper folder, whether this one has replaced the lower one of its name."""
    with suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def _unshare() -> None:
    """With the right to mount, as root has, the command keeps its other rights too."""
    if _LIBC.unshare(_NEW_MOUNTS):
        user, group = os.geteuid(), os.getegid()
        _call("unshare", _NEW_USER | _NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    _call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None)


def _mount(overlay: Overlay, work: Path) -> None:
    upper, mask, own = os.fsencode(overlay.upper), work / "mask", work / "own"
    _LIBC.umount2(upper, _DETACH)
    mask.mkdir()
    own.mkdir()
    # One lower layer may not lie in another, and the slots are in the user's checkout.
    _call("mount", b"tmpfs", os.fsencode(mask), b"tmpfs", ctypes.c_ulong(0), b"mode=700")
    for name in overlay.hidden:
        (mask / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(mask / name, stat.S_IFCHR, 0)
    # By descriptor, as the options have no way to quote a path.
    folders = mask, overlay.lower, overlay.upper, own
    layers = [f"/proc/self/fd/{os.open(folder, os.O_PATH)}" for folder in folders]
    # Without `volatile`, each unmount would flush the whole file system.
    options = "lowerdir={}:{},upperdir={},workdir={},userxattr,volatile".format(*layers)
    _call("mount", b"overlay", upper, b"overlay", ctypes.c_ulong(0), options.encode())
    for path in own.rglob("*"):  # the kernel makes them with no rights, which stops `rm -r`
        path.chmod(0o700)


def _call(name: str, *arguments: Any) -> None:
    if getattr(_LIBC, name)(*arguments):
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


def _in_child(work: Callable[[], None]) -> Callable[[], None]:
    """subprocess would drop the message of an error."""

    def run() -> None:
        try:
            work()
        except OSError as error:
            os.write(2, os.fsencode(f"error: {error}\n"))
            os._exit(126)

    return run
