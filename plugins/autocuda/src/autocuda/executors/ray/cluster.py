"""A Ray cluster as a batch's workers: one that is started here, or the user's own."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.core.words import clip
from autocuda.executors.ray import task
from autocuda.executors.ray.workers import LOST, Exit
from autocuda.gpu.device import choose_gpu, list_gpus

_SECONDS_TO_ANSWER = 120
_OBJECT_STORE_BYTES = 80 << 20  # about the least that Ray takes; nothing is stored there
_FOR_OUR_OWN = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this makes the node's address the loopback one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class RayJob:
    def __init__(self, ray: Any, reference: Any) -> None:
        self._ray, self._reference = ray, reference

    def poll(self, timeout: float = 0) -> Exit | None:
        if not self._ray.wait([self._reference], timeout=timeout)[0]:
            return None
        try:
            code, words = self._ray.get(self._reference)
        except self._ray.exceptions.RayError:
            return LOST
        return code, words

    def cancel(self) -> None:
        self._ray.cancel(self._reference)


class Cluster:
    """A worker is a GPU; or, in a cluster that has none, a CPU."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        ray.cloudpickle.register_pickle_by_value(task)
        # The batch does the retrying, once it has seen the lost campaign's processes end.
        self._run_command = ray.remote(num_cpus=0, max_retries=0)(task.run_command)
        self.have_gpus = any(node["Resources"].get("GPU") for node in self._alive())
        self._resource = "GPU" if self.have_gpus else "CPU"

    def count(self) -> int:
        return sum(int(node["Resources"].get(self._resource, 0)) for node in self._alive())

    def submit(self, command: list[str], log: Path | None, share: float = 1) -> RayJob:
        """On that share of a worker."""
        wanted = {"num_gpus" if self.have_gpus else "num_cpus": share}
        return self._start(command, str(log) if log else None, **wanted)

    def require_of_every_node(self, command: list[str]) -> None:
        """Refuses unless the command succeeds wherever a campaign could run."""
        on_node = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        jobs = [
            (node, self._start(command, None, scheduling_strategy=on_node(node["NodeID"], False)))
            for node in self._alive()
            if node["Resources"].get(self._resource, 0) >= 1
        ]
        if not jobs:
            raise Refusal("The Ray cluster has no GPU and no CPU. Add a worker node.")
        for node, job in jobs:
            code, words = job.poll(_SECONDS_TO_ANSWER) or LOST
            name = f"The Ray node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            if code < 0:
                raise Refusal(f"{name} does not run tasks. Look at `ray status`.")
            if code == 2:
                raise Refusal(f"{name} cannot take part. {words}")
            if code:
                raise Refusal(
                    f"{name} cannot run autocuda: {clip(words.rpartition(os.linesep)[2], 300)}. "
                    f"Every node needs it at the same path as here, with {sys.executable}."
                )

    def _alive(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def _start(self, command: list[str], log: str | None, **options: Any) -> RayJob:
        threads = os.environ.get("OMP_NUM_THREADS")
        return RayJob(self._ray, self._run_command.options(**options).remote(command, log, threads))


@contextmanager
def connect(address: str | None, cpus: int, log: Path) -> Iterator[Cluster]:
    """Without an address, a cluster of this machine's GPUs, or so many CPUs, lasts as long.

    Meanwhile stdout goes to `log`, since Ray prints its news there from a thread of its own.
    """
    settings: dict[str, Any] = {"address": address}
    if address is not None:
        _require_an_answer(address)
    else:
        os.environ.update(_FOR_OUR_OWN)
        settings = {"address": "local", "include_dashboard": False, "num_cpus": cpus}
        settings |= {"num_gpus": _visible_gpus(), "object_store_memory": _OBJECT_STORE_BYTES}
    # Under `uv run`, Ray would upload the current folder and build an environment from it.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    ray, handler = _import_ray(), signal.getsignal(signal.SIGTERM)
    with log.open("a", 1, "utf-8") as news, redirect_stdout(news), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            ray.init(**settings, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # it raises many kinds, bare ones among them
            step = "Check --ray-address, and run this on one of the cluster's nodes"
            raise Refusal(
                f"Ray did not {'connect' if address else 'start'}: {clip(error, 600).rstrip('.')}. "
                f"{step if address else 'Mend that, or give --ray-address'}."
            ) from None
        signal.signal(signal.SIGTERM, handler)
        yield Cluster(ray)


def _visible_gpus() -> int:
    """Ray would count other makers' too."""
    if not choose_gpu():
        return 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(named.split(",")) if named else len({gpu.index for gpu in list_gpus()})


def _import_ray() -> Any:
    try:
        import ray.util.scheduling_strategies
    except ImportError as error:
        raise Refusal(
            f"A batch needs Ray, which cannot be imported ({error}). Install autocuda's `ray` "
            f"extra, or run `{sys.executable} -m pip install ray`."
        ) from None
    return ray


def _require_an_answer(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "/" in host or not (host and port.isdecimal() and int(port) < 65536):
        raise Refusal(
            f"--ray-address takes the head's HOST:PORT, or `auto`, and not {address}. Run this on "
            "one of the cluster's nodes."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise Refusal(f"No Ray cluster answers at {address} ({error}). Correct it.") from None
