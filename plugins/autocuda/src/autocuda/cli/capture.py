"""A fast benchmark for one kernel of an application: capture."""

from functools import partial

import click

from autocuda.cli.output import emit, fail_with_log, json_option, not_blank, screen_for
from autocuda.core.errors import Failure, Refusal
from autocuda.proposers.agent import in_iteration

capture_option = click.option(
    "--capture", metavar="KERNEL", help="Run this capture, and not the whole application or model."
)


@click.command()
@click.argument("kernel", type=not_blank("the kernel's name", 2000))
@click.option("--benchmark", metavar="NAME", help="The layout's benchmark.  [default: its first]")
@click.option(
    "--max-gib",
    type=click.FloatRange(0, 1024, min_open=True),
    default=4,
    show_default=True,
    metavar="N",
    help="The most memory to record.",
)
@click.option("--gpu", metavar="G", help="Before a campaign: an index, a UUID, or ssh://USER@HOST.")
@json_option
def capture(
    kernel: str, benchmark: str | None, max_gib: float, gpu: str | None, as_json: bool
) -> int:
    """Record a kernel's or a module's real calls, so that a trial of an edit to it is quick.

    An edit that wins on the capture is still judged by whole runs before it is kept.
    """
    from autocuda.campaign.watching.capture import CaptureJob
    from autocuda.cli.hotspots import run_on_benchmark
    from autocuda.report.hotspots import show_capture

    if in_iteration() and gpu:
        raise Refusal("Under `autocuda run`, `capture` takes no --gpu.")
    try:
        with screen_for(as_json) as screen:
            job = partial(CaptureJob, kernel=kernel, most_gib=max_gib)
            found = run_on_benchmark(job, benchmark, gpu, screen.step)
    except Failure as failure:
        fail_with_log(f"Nothing was captured ({failure.status}): {failure.reason}", failure)
    emit(as_json, found, show_capture(found))
    return 0 if found["ok"] else 1
