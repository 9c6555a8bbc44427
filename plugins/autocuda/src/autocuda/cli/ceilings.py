"""The card's ceilings."""

import click

from autocuda.cli.output import emit, json_option, screen_for
from autocuda.core.errors import Refusal


@click.command()
@click.option("--gpu", metavar="G", help="The GPU's index or UUID.  [default: the first]")
@click.option("--again", is_flag=True, help="Measure, even if they are cached.")
@json_option
def ceilings(gpu: str | None, again: bool, as_json: bool) -> int:
    """Show the card's measured bandwidth and arithmetic rates, which rooflines are drawn from."""
    from autocuda.core.machine import Machine
    from autocuda.gpu.ceilings import NoCeilings, ceilings_of
    from autocuda.gpu.device import choose_gpu
    from autocuda.report.machine import show_ceilings

    if not (card := choose_gpu(gpu)):
        raise Refusal(
            "Ceilings are measured on an NVIDIA GPU, and none was found. Run `autocuda doctor`."
        )
    machine = Machine()
    try:
        with screen_for(as_json) as screen:
            screen.step("measuring, once the GPU is free")
            found = {"gpu": card.name, "ceilings": ceilings_of(card, machine, again)}
    except NoCeilings as why:
        raise Refusal(f"{card.name} has no ceilings, as {why}. Run `autocuda doctor`.") from None
    finally:
        machine.halt()
    emit(as_json, found, show_ceilings(found))
    return 0
