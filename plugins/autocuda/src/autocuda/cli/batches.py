"""`run` and `stop` for a batch: many campaigns, one on each GPU."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autocuda.campaign.campaign import home_of
from autocuda.cli.output import emit
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.text import printable
from autocuda.records.ledger import Record
from autocuda.records.results import BatchResult

if TYPE_CHECKING:
    from autocuda.campaign.start import StartRequest
    from autocuda.proposers.batch.batch import Batch
    from autocuda.proposers.batch.members import Member

_NOT_FOR_A_BATCH = {
    "detach": "Run it under nohup or tmux; `autocuda stop` ends it.",
    "down_after": "A batch runs on a Ray cluster, and gives back no pod.",
    "gpu": "It takes every GPU that Ray has. CUDA_VISIBLE_DEVICES narrows this machine's, and "
    "--ray-address reaches other machines'.",
}


def find_members(given: Record, request: StartRequest) -> tuple[Path, list[Member]] | None:
    """The batch's root and members, if the flags that were `given` ask for a batch."""
    op_dir, tasks = given.get("op_dir"), []
    if op_dir:
        from autocuda.proposers.batch.members import tasks_in

        tasks = tasks_in(Path(op_dir))
    if not (tasks or given.get("each")):
        if "workers" in given:
            raise click.UsageError(
                "--workers is for a batch: add --each, or give --op-dir a folder of tasks."
            )
        return None
    _require_fitting_flags(given)
    if tasks and request.benchmarks:
        raise click.UsageError("--benchmark cannot choose among tasks. Give a folder of fewer.")
    if tasks:
        return Path.cwd(), tasks
    if op_dir:
        raise click.UsageError(f"{op_dir} is no folder of several tasks. Leave out --each.")
    from autocuda.proposers.batch.members import benchmarks_of

    home = home_of(Repository(Path.cwd()))
    return home.root, benchmarks_of(home, request.benchmarks)


def _require_fitting_flags(given: Record) -> None:
    from autocuda.executors.target import HERE, remote_of

    for name, advice in _NOT_FOR_A_BATCH.items():
        if name in given and (name, given[name]) != ("gpu", HERE):
            raise click.UsageError(f"{_flag(name)} does not work with a batch. {advice}")
    if given.get("worktree") is False:
        raise click.UsageError("Each campaign of a batch needs a worktree. Drop --no-worktree.")
    if pod := remote_of(given.get("gpu")):
        raise Refusal(
            f"The rented {pod} is the default GPU, and a batch cannot use it. Pass --gpu {HERE} "
            "to leave it aside, or end it with `autocuda gpu down`."
        )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def run_batch(
    root: Path, members: list[Member], request: StartRequest, given: Record
) -> BatchResult:
    from autocuda.executors.ray.cluster import connect
    from autocuda.proposers.agent.clients import require_client
    from autocuda.proposers.batch.batch import claim_batch
    from autocuda.proposers.batch.probe import probe_command
    from autocuda.proposers.batch.schedule import Schedule
    from autocuda.report.batch import show_start

    address, most = given.get("ray_address"), given.get("workers")
    cpus = min(len(members), most or max(1, (os.cpu_count() or 1) // 2))
    with claim_batch(root, members, request, given) as batch:
        for client in batch.options.clients if address is None else ():
            require_client(client)
        with connect(address, cpus, batch.folder / "ray.log") as cluster:
            if address is not None:
                cluster.require_of_every_node(probe_command(batch))
            schedule = Schedule(batch, "renew" in given, _say)
            workers = min(cluster.count(), most or len(members), len(members))
            budget = asdict(batch.options.budget)
            _say(show_start(batch.tag, len(members), workers, cluster.have_gpus, budget))
            return schedule.run(cluster, most)


def _say(text: str) -> None:
    with suppress(OSError):  # the terminal has gone, and the batch has yet to end cleanly
        click.echo(printable(text), err=True)


def batches_to_stop(tag: str | None) -> list[Batch]:
    """The one named, or else those that have a run: of this folder's tasks, or this project's."""
    from autocuda.proposers.batch.batch import batches_in

    roots = {Path.cwd()}
    with suppress(Refusal):
        roots.add(home_of(Repository(Path.cwd())).root)
    found = (batch for root in sorted(roots) for batch in batches_in(root))
    return [batch for batch in found if (batch.tag == tag if tag else batch.lock().is_taken())]


def emit_batch(as_json: bool, batch: BatchResult) -> int:
    """Returns the exit code."""
    from autocuda.report.batch import show_batch

    emit(as_json, batch, show_batch(batch))
    return 130 if batch["stop_reason"] == "interrupted" else int(bool(batch["failed"]))
