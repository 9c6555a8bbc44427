"""The floor for a launch: roofline."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autocuda.binary.cards import CARDS, Card
from autocuda.cli.inspect import options
from autocuda.cli.output import json_option
from autocuda.core.errors import Refusal
from autocuda.core.text import decode
from autocuda.gpu.pipes import DEFAULT_PIPE, PIPES, with_derived

if TYPE_CHECKING:
    from autocuda.binary.launch import Launch

_MOST_BYTES = 1 << 20


def _amount(text: str) -> float:
    from autocuda.project.formula import Formula

    value = Formula(text)({})
    try:
        if isinstance(value, str | bool) or not 1 <= float(value) < math.inf:
            raise OverflowError
    except OverflowError:
        raise ValueError(f"expected an amount such as 3e9 or 2*4096**3, not {text!r}.") from None
    return float(value)


def _measured(path: Path) -> Card:
    from autocuda.core.errors import Unreadable
    from autocuda.core.units import measurement

    try:
        with path.open("rb") as file:
            found = json.loads(decode(file.read(_MOST_BYTES)))
        rates = found["ceilings"]
        ceilings = {name: measurement(rates[name], name) for name in ("bandwidth", "fp32", *rates)}
        return Card(str(found.get("gpu", "measured GPU")), ceilings)
    except OSError as error:
        why = error.strerror
    except (ValueError, KeyError, TypeError, RecursionError, Unreadable):
        why = "it holds no ceilings"
    raise Refusal(
        f"{path} cannot be read: {why}. Save `autocuda ceilings --json` from the GPU's machine."
    )


@click.command()
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=Path)
@click.option(
    "--card",
    type=click.Choice(list(CARDS), case_sensitive=False),
    help="Take its datasheet's ceilings.",
)
@click.option(
    "--ceilings",
    type=Path,
    metavar="FILE",
    help="Or those that `autocuda ceilings --json` measured.",
)
@click.option(
    "--bytes", "moved", type=_amount, metavar="N", help="To and from DRAM; a number or a formula."
)
@click.option("--flops", type=_amount, metavar="N", help="A number or a formula.")
@click.option(
    "--pipe", type=click.Choice(PIPES), default=DEFAULT_PIPE, show_default=True, help="For --flops."
)
@click.option("--grid", type=options.shape, metavar="X[,Y[,Z]]", help="The launch's blocks.")
@options.takes_launch
@options.argument_option
@options.arch_option
@options.kernel_option
@json_option
def roofline(
    paths: tuple[Path, ...],
    card: str | None,
    ceilings: Path | None,
    moved: float | None,
    flops: float | None,
    pipe: str,
    launch: Launch,
    arch: str | None,
    kernel: str | None,
    as_json: bool,
) -> None:
    """Give the least time for a launch, and the resource that binds.

    With a PATH, --grid and --threads, it counts the kernel's work by running one block's integer
    instructions; give each size with --arg. With none, give --bytes or --flops.
    """
    from autocuda.binary.files.inputs import Inputs
    from autocuda.binary.roofline import roofline
    from autocuda.report.inspect.roofline import show_roofline

    given = {name: amount for name, amount in (("bandwidth", moved), (pipe, flops)) if amount}
    if bool(card) == bool(ceilings):
        raise click.UsageError("Give either --card or --ceilings.")
    if not paths and not given:
        raise click.UsageError("Give a PATH, or the work as --bytes or --flops.")
    chosen = _measured(ceilings) if ceilings else CARDS[str(card)]
    chosen = chosen._replace(ceilings=with_derived(chosen.ceilings))
    inputs = Inputs(paths, arch, kernel) if paths else None
    options.show(as_json, roofline(chosen, given, inputs, launch), show_roofline)


COMMANDS = [roofline]
