"""Trying a metric on a saved file: results."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from autocuda.cli.output import emit, json_option
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.paths import LAYOUT_FILE
from autocuda.project.formats import FORMATS
from autocuda.report.results import show_results

if TYPE_CHECKING:
    from autocuda.project.metric import Metric


@click.command()
@click.argument("file", metavar="FILE")
@click.option("--format", type=click.Choice(FORMATS), help="The format of FILE.")
@click.option("--benchmark", metavar="NAME", help="Take the metric from the project's layout.")
@click.option("--pattern", help=r"For regex: a pattern with a group (?P<value>\S+).")
@click.option("--label", help="For regex: a pattern whose groups apply to the matches after it.")
@click.option("--unit", help="For regex: s, ms, us or ns, or the unit of a rate.")
@click.option("--better", type=click.Choice(["lower", "higher"]), help="For regex, if no time.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For regex: the mark used.")
@click.option("--best-of", multiple=True, metavar="AXIS,AXIS", help="Count only the best of these.")
@json_option
def results(
    file: str, benchmark: str | None, best_of: tuple[str, ...], as_json: bool, **keys: Any
) -> None:
    """Show how a result file is read. FILE may be - for standard input.

    The flags are the keys of a layout's metric. With --benchmark, they replace its keys.
    """
    from autocuda.benches.formats import MAX_BYTES, read_results
    from autocuda.core.errors import Unreadable

    keys["best_of"] = [axis.strip() for axes in best_of for axis in axes.split(",")] or None
    metric = _metric(benchmark, {key: value for key, value in keys.items() if value is not None})
    try:
        read = read_results(_read(file, MAX_BYTES), metric)
    except Unreadable as problem:
        step = "" if ";" in str(problem) else "\nCheck that it is what the run command writes."
        raise Refusal(f"{file} cannot be read as {metric.format}: {problem}{step}") from None
    reasons = read.failed | read.skipped
    found = {
        "format": metric.format,
        "states": read.values,
        "unit": metric.result_unit,
        "better": metric.better,
        "failed": list(reasons),
        "skipped": list(read.skipped),
        "reasons": reasons,
        "axes": read.axes,
        "readings": read.readings,
        "bytes_moved": read.bytes_moved,
        "flops": read.flops,
    }
    emit(as_json, found, show_results(found))


def _metric(benchmark: str | None, keys: dict[str, Any]) -> Metric:
    if benchmark is not None:
        keys = _keys_in_layout(benchmark) | keys
    elif "pattern" in keys:
        keys.setdefault("format", "regex")
    elif "format" not in keys:
        raise click.UsageError(f"Give --format ({', '.join(FORMATS)}) or --benchmark NAME.")
    if keys["format"] == "wall":
        raise Refusal(
            "The wall format has no file to read: autocuda times the run command itself. To read "
            "what the command prints, use --format regex with --pattern."
        )
    return metric_from(keys)


def metric_from(keys: dict[str, Any]) -> Metric:
    """`keys` were given as flags."""
    from pydantic import ValidationError

    from autocuda.project.metric import Metric

    try:
        return Metric.model_validate(keys)
    except ValidationError as error:
        mistake = error.errors()[0]
        flag = f"--{mistake['loc'][0]}: " if mistake["loc"] else ""
        raise click.UsageError(
            f"{flag}{mistake['msg'].removeprefix('Value error, ')}\nEach key of a metric is a flag "
            "here: --pattern, --unit, --better and so on."
        ) from None


def _keys_in_layout(name: str) -> dict[str, Any]:
    from autocuda.project.layout import parse_layout

    path = Repository(Path.cwd()).root / LAYOUT_FILE
    if not path.is_file():
        raise Refusal(f"There is no {LAYOUT_FILE}. Run `autocuda discover`, or give --format.")
    metric = parse_layout(path.read_bytes()).select([name]).benchmarks[0].metric
    if metric is None:
        raise Refusal(f"{name} is a paired benchmark, and has no metric. Give --format instead.")
    return metric.model_dump(exclude_unset=True)


def _read(file: str, most: int) -> bytes:
    """A pipe or a device has no size to go by, so the read is bounded too."""
    try:
        with click.open_file(file, "rb") as stream:
            too_large = os.fstat(stream.fileno()).st_size > most
            data: bytes = b"" if too_large else stream.read(most + 1)
    except OSError as error:
        raise Refusal(f"{file} cannot be read: {error.strerror}. Give a file's path.") from None
    if too_large or len(data) > most:
        raise Refusal(f"{file} is over {most >> 20} MiB. Have the benchmark write less.")
    return data
