"""Rented GPUs: gpu up, list and down."""

from pathlib import Path
from typing import Any

import click

from autocuda.cli import amounts
from autocuda.cli.groups import GroupedCommands
from autocuda.cli.output import emit, fail, json_option, screen_for
from autocuda.core.errors import Refusal, name_some
from autocuda.core.figures import table
from autocuda.core.words import duration, money
from autocuda.executors.pods import records

_file = click.Path(path_type=Path, readable=False)
_key_option = click.option(
    "--key-file",
    type=_file,
    metavar="FILE",
    help="Holds the Runpod API key.  [default: the file that `up` was given, or RUNPOD_API_KEY]",
)


def _version(text: str) -> str:
    major, _, minor = text.partition(".")
    if not (text.isascii() and major.isdecimal() and (minor or "0").isdecimal()):
        raise ValueError(f"expected a version such as 13.0, not {text!r}.")
    return f"{major}.{minor or 0}"


@click.group(cls=GroupedCommands, jobs={"Commands": "up list down"})
def gpu() -> None:
    """Rent a GPU from Runpod, see what it costs, and give it back."""


@gpu.command()
@click.option(
    "--type",
    "gpu",
    default="NVIDIA H100 80GB HBM3",
    show_default=True,
    metavar="NAME",
    help="Runpod's name or ID for the GPU, or a part that fits only one.",
)
@click.option(
    "--max-price", type=amounts.dollars, metavar="USD", help="The most that an hour may cost."
)
@click.option(
    "--image",
    default="runpod/pytorch:1.0.3-cu1300-torch291-ubuntu2404",
    show_default=True,
    help="It must have Python 3.10 or later, and start sshd when PUBLIC_KEY is set.",
)
@click.option(
    "--cuda",
    type=_version,
    default="13.0",
    show_default=True,
    metavar="VERSION",
    help="The CUDA that the host's driver must support.",
)
@click.option(
    "--disk", type=click.IntRange(1), default=50, show_default=True, metavar="GB", help="Its disk."
)
@click.option(
    "--wait",
    type=amounts.seconds,
    default="15m",
    show_default=True,
    metavar="TIME",
    help="A pod that has not answered by then is ended.",
)
@click.option(
    "--ssh-key", type=_file, metavar="FILE", help="A private key.  [default: autocuda's own]"
)
@click.option(
    "--key-file",
    type=_file,
    metavar="FILE",
    help="Holds the Runpod API key.  [default: RUNPOD_API_KEY]",
)
@click.option(
    "--api-url",
    default="https://api.runpod.io/v2",
    show_default=True,
    metavar="URL",
    help="Where the API is; remembered for this pod.",
)
@json_option
def up(as_json: bool, **order: Any) -> None:
    """Rent a pod, wait until it answers over SSH, and make it the default target."""
    from autocuda.executors.pods import rent

    try:
        with screen_for(as_json) as screen:
            pod = rent.up(rent.Order(**order), screen.say, screen.step)
    except rent.PodFailure as failure:
        fail(str(failure), 1)
    lines = [
        f"{pod.label} is up, and is the default target: {pod.gpu}, {money(pod.price)} an hour",
        "next: `autocuda doctor` or `autocuda start`. It bills until `autocuda gpu down`.",
    ]
    emit(as_json, _describe(pod), "\n".join(lines))


@gpu.command("list")
@click.option("--all", "everything", is_flag=True, help="Those that have ended too.")
@_key_option
@json_option
def list_pods(everything: bool, key_file: Path | None, as_json: bool) -> int:
    """Show the pods that `gpu up` rented: status, hourly price and cost so far."""
    from autocuda.executors.pods import account
    from autocuda.executors.pods.runpod import ApiError

    found = []
    for pod in records.recorded() if everything else records.live():
        problem = None
        try:
            if pod.ended is None:
                account.refresh(pod, account.client_for(pod, key_file))
        except (ApiError, Refusal) as error:
            problem = f"{pod.label} is shown as last recorded. {error}"
        found.append((pod, problem))
    return _show(found, as_json)


@gpu.command()
@click.argument("names", nargs=-1, metavar="[POD]...")
@click.option("--all", "everything", is_flag=True, help="Every pod that `gpu up` rented.")
@click.option(
    "--forget", is_flag=True, help="Record the named pods as ended, and do not ask Runpod."
)
@_key_option
@json_option
def down(
    names: tuple[str, ...], everything: bool, forget: bool, key_file: Path | None, as_json: bool
) -> int:
    """End a pod that `gpu up` rented, and lose its disk. With one pod, no name is needed."""
    from autocuda.executors.pods import account
    from autocuda.executors.pods.runpod import ApiError

    if names and everything:
        raise click.UsageError("Name pods, or give --all, but not both.")
    if forget and not names:
        raise click.UsageError("--forget needs the pod's ID, since a forgotten pod may bill on.")
    chosen = [records.find(name) for name in names] or records.live()
    if len(chosen) > 1 and not (names or everything):
        labels = name_some([pod.label for pod in chosen])
        raise Refusal(f"Several pods are rented: {labels}. Name one, or give --all.")
    found, refused = [], []
    for pod in chosen:
        problem = None
        try:
            if forget:
                account.close(pod, "forgotten")
            elif pod.ended is None:
                account.end(pod, account.client_for(pod, key_file))
        except (ApiError, Refusal) as error:
            problem = account.still_billing(pod, error)
            if isinstance(error, Refusal):
                refused.append(problem)
        found.append((pod, problem))
    if refused and len(refused) == len(chosen):
        raise Refusal("\n".join(refused))
    return _show(found, as_json)


def _describe(pod: records.Pod, problem: str | None = None) -> dict[str, Any]:
    return {
        "target": pod.label if pod.id else None,
        "id": pod.id,
        "name": pod.name,
        "gpu": pod.gpu,
        "image": pod.image,
        "status": pod.status,
        "default": pod.label == records.default_target(),
        "usd_per_hour": pod.price,
        "usd": round(pod.cost(), 4),
        "seconds": round(pod.age()),
        "problem": problem,
    }


def _show(found: list[tuple[records.Pod, str | None]], as_json: bool) -> int:
    described = [_describe(pod, problem) for pod, problem in found]
    rows = [["pod", "gpu", "status", "an hour", "time", "so far", ""]]
    for (pod, _), facts in zip(found, described, strict=True):
        figures = [money(pod.price), duration(facts["seconds"]), money(facts["usd"])]
        rows.append(
            [pod.label, pod.gpu, pod.status, *figures, "default" if facts["default"] else ""]
        )
    problems = [problem for _, problem in found if problem]
    text = "\n".join([*table(rows, right=(3, 4, 5), indent=""), *problems])
    emit(as_json, described, text if found else "No pod is rented. `autocuda gpu up` rents one.")
    return 1 if problems else 0
