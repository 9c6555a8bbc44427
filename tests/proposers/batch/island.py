"""A network namespace with only loopback, where Ray can reach nothing outside."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import is_running

_AS_ROOT = os.geteuid() == 0
_UNSHARE = ["unshare", "--net", *["--map-root-user"] * (not _AS_ROOT)]
_ENTER = ["nsenter", "--net", *["--user", "--preserve-credentials"] * (not _AS_ROOT)]

# Brings loopback up, starts a head with so many worker nodes, and prints its address.
_KEEPER = """
import fcntl, socket, struct, sys
assert [name for _, name in socket.if_nameindex() if not name.endswith("0")] == ["lo"]
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
address = ""
if nodes := int(sys.argv[1]):
    from ray.cluster_utils import Cluster
    cluster, size = Cluster(), {"num_gpus": 0, "object_store_memory": 80 << 20}
    cluster.add_node(num_cpus=0, include_dashboard=False, **size)
    for _ in range(nodes):
        cluster.add_node(num_cpus=1, **size)
    address = cluster.address
print(f"ready {address}", flush=True)
sys.stdin.read()
"""


class Island:
    def __init__(self, keeper, address):
        self.keeper, self.address = keeper, address
        self._namespace = Path(f"/proc/{keeper.pid}/ns/net").readlink()
        assert self._namespace != Path("/proc/self/ns/net").readlink()

    def spawn(self, project, *arguments):
        command = [*_ENTER, f"--target={self.keeper.pid}", sys.executable, "-m", "autocuda"]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": project.root, "env": project.env, "text": True, "start_new_session": True}
        return subprocess.Popen([*command, *arguments], **pipes, **options)

    def processes(self):
        """The command line of each, by its id."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/net").readlink() == self._namespace and is_running(folder.name):
                    line = (folder / "cmdline").read_bytes().replace(b"\0", b" ")
                    found[int(folder.name)] = os.fsdecode(line)
        return found


@contextmanager
def island(project, nodes=0):
    """With `nodes`, it has a Ray cluster of that many workers. All in it is ended after."""
    if not find_spec("ray"):
        pytest.skip("needs Ray")
    try:
        subprocess.run([*_UNSHARE, "nsenter", "--version"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs unshare, nsenter and a network namespace, to keep Ray off the network")
    # A short path, since Ray's sockets are in it.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        project.env |= {"RAY_TMPDIR": scratch}
        if nodes:
            project.env |= {
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            }
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        command = [*_UNSHARE, sys.executable, "-c", _KEEPER, str(nodes)]
        with subprocess.Popen(command, env=project.env, text=True, **pipes) as keeper:
            ready = next(line for line in keeper.stdout if line.startswith("ready"))
            place = Island(keeper, ready.removeprefix("ready").strip())
            try:
                yield place
            finally:
                while left := place.processes():
                    for pid in left:
                        with suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
