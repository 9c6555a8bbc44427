"""Static analysis of binaries: inspect, and its subcommands."""

import click

from autocuda.cli.groups import GroupedCommands
from autocuda.cli.inspect import (
    addresses,
    diff,
    frontier,
    gate,
    kernels,
    resources,
    roofline,
    sched,
    schema,
    triton,
)
from autocuda.cli.output import screen_for
from autocuda.core.errors import Refusal
from autocuda.proposers.agent import in_iteration

# They run a compiler with any flags, or write a file, and would do so outside the agent's sandbox.
_NOT_FOR_AGENTS = ("tune", "tune-regs", "gate")


@click.group(
    cls=GroupedCommands,
    jobs={
        "Find faults": "ls report advise survey triton why",
        "Estimate": "occupancy roofline sched",
        "Try cures": "solve tune tune-regs",
        "Compare and enforce": "diff gate schema",
    },
)
@click.pass_context
def inspect(context: click.Context) -> None:
    """Read a kernel's faults from its binary, with no GPU.

    A PATH is a cubin, PTX, a fatbin, an object, a library, an executable, a wheel, a folder or a
    Triton cache, for sm_75 to sm_121. Build with -lineinfo to get source lines. In a
    campaign, the PATH may be left out: it is then the referee's build of the best version.
    """
    if in_iteration() and context.invoked_subcommand in _NOT_FOR_AGENTS:
        raise Refusal(
            f"`inspect {context.invoked_subcommand}` is not for an agent under `autocuda run`. "
            "`autocuda tune` searches constants and register caps."
        )
    if context.invoked_subcommand not in ("tune", "tune-regs"):  # which show their own steps
        context.with_resource(screen_for(as_json=False))


for _module in (
    resources,
    kernels,
    addresses,
    sched,
    roofline,
    frontier,
    triton,
    diff,
    gate,
    schema,
):
    for _command in _module.COMMANDS:
        inspect.add_command(_command)
