"""The unattended campaign: run and stop."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from autocuda.campaign.campaign import Campaign
from autocuda.cli import amounts, batches
from autocuda.cli.campaigns import axis_option, benchmark_option, merged_axes
from autocuda.cli.operators import language_option
from autocuda.cli.output import Screen, emit, find_campaign, json_option, screen_for
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.text import printable
from autocuda.core.words import duration
from autocuda.proposers.agent import MOST_AGENTS
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.options import DEFAULT_COST, DEFAULT_TOKENS, Budget, RunOptions
from autocuda.records.ledger import Record
from autocuda.records.results import RunResult
from autocuda.records.runs import NO_AGENT
from autocuda.report.runs import FAILURES, show_run

if TYPE_CHECKING:
    from autocuda.campaign.start import StartRequest
    from autocuda.proposers.batch.batch import Batch

MOST_GOAL_BYTES = 1000  # it is part of every brief


def _limit(
    name: str, read: Callable[[str], float], metavar: str, meaning: str
) -> Callable[[Any], Any]:
    def read_or_lift(text: str) -> float | None:
        return None if text.lower() == "none" else read(text)

    return click.option(name, type=read_or_lift, metavar=metavar, help=meaning)


def _timeout(name: str, meaning: str) -> Callable[[Any], Any]:
    default = duration(getattr(RunOptions, name[2:].replace("-", "_")))
    text = f"{meaning}  [default: {default}]"
    return click.option(name, type=amounts.seconds, metavar="TIME", help=text)


def _goal(text: str) -> str | None:
    text = printable(text.replace("\r\n", "\n").strip())
    if len(text.encode()) > MOST_GOAL_BYTES:
        raise ValueError(f"it may take {MOST_GOAL_BYTES} bytes; put more in the layout's prose.")
    return text or None


def _agents(text: str) -> int:
    if (number := int(amounts.count(text))) > MOST_AGENTS:
        raise ValueError(f"there may be {MOST_AGENTS} at most.")
    return number


def _clients(text: str) -> list[str]:
    named = text.split(",")
    if text != NO_AGENT and any(each.partition(":")[0] not in REPORTS_COST for each in named):
        raise ValueError(f"{text!r} is not one of {', '.join([*REPORTS_COST, NO_AGENT])}.")
    return named


def _cards(text: str) -> list[str]:
    """An address may hold a comma, so only indices can be listed in one flag."""
    return text.split(",") if re.fullmatch(r"\d+(,\d+)+", text) else [text]


def _as_options(given: Record) -> Record:
    """The flags that may be repeated, as `RunOptions` has them."""
    clients = [name for names in given.pop("agent", ()) for name in names]
    models = given.pop("model", ())
    cards = [card for text in given.pop("gpu", ()) for card in _cards(text)]
    if NO_AGENT in clients and (len(clients) > 1 or given.get("agents")):
        raise click.UsageError("`--agent none` goes with no other agent, and with no --agents.")
    if models and (len(clients) > 1 or any(":" in name for name in clients)):
        raise click.UsageError("Give each model with its client, as in --agent claude:MODEL.")
    mix = [f"{''.join(clients)}:{model}" for model in models] or clients
    if clients:
        given["agent"], _, model = clients[0].partition(":")
        models = models or ([model or None] if model or len(mix) > 1 else [])
    given |= {"model": models[0]} if models else {}
    given |= {"mix": mix} if len(mix) > 1 else {}
    return given | {"gpu": cards[0], "cards": cards} if cards else given


def _say(screen: Screen, text: str) -> None:
    with suppress(OSError):  # the terminal has gone, and the run has yet to end cleanly
        screen.say(text)


def _exit_code(run: RunResult) -> int:
    if run["stop_reason"] == "interrupted":
        return 130
    return int(run["stop_reason"] in FAILURES or bool(run["finish"] and not run["finish"]["ok"]))


@click.command()
@click.option(
    "--agent",
    type=_clients,
    multiple=True,
    metavar="|".join([*REPORTS_COST, NO_AGENT]),
    help="`none` uses only the library, tune and sass, and needs no key. With --agents, name "
    "several to mix them, each as CLIENT or CLIENT:MODEL.  [default: claude]",
)
@click.option("--model", multiple=True, help="Passed to the agent's client.")
@_limit("--agents", _agents, "N", f"So many at once, up to {MOST_AGENTS}, each in a worktree.")
@click.option("--goal", type=_goal, metavar="TEXT", help="Added to every brief.")
@click.option("--web/--no-web", help="Let the agent search and read the web.")
@click.option(
    "--worktree/--no-worktree",
    help="Work in a worktree; this checkout stays on, or returns to, your branch.",
)
@click.option("--detach", is_flag=True, help="Go on in the background, without the terminal.")
@_limit("--max-iterations", amounts.count, "N", f"[default: {Budget.max_iterations}]")
@_limit("--max-time", amounts.seconds, "TIME", f"[default: {duration(Budget.max_time or 0)}]")
@_limit(
    "--max-cost",
    amounts.dollars,
    "DOLLARS",
    f"For Claude alone.  [default: {DEFAULT_COST:g}]",
)
@_limit(
    "--max-tokens",
    amounts.count,
    "N",
    f"In and out, cached ones too.  [default for Codex: {DEFAULT_TOKENS:,}]",
)
@_limit(
    "--max-stall",
    amounts.count,
    "N",
    f"Iterations in a row with no gain.  [default: {Budget.max_stall}, or 4 for each agent]",
)
@_limit("--target-utilization", amounts.share, "PERCENT", "Of the roofline, for every state.")
@_limit(
    "--convert-after",
    amounts.count,
    "N",
    "Have a Triton kernel converted to Gluon after so many iterations with no gain.",
)
@click.option(
    "--op-dir",
    metavar="TASK",
    help="Run in this task's or model's workspace, NAME-workspace, which is made as by `new` if "
    "need be. "
    "A folder of several tasks is a batch.",
)
@language_option
@click.option("--each", is_flag=True, help="A batch: a campaign for each benchmark, one to a GPU.")
@click.option(
    "--ray-address",
    metavar="HOST:PORT",
    help="Run the batch or the agents on this Ray cluster, or `auto`.  [default for a batch: "
    "one that is started here]",
)
@click.option(
    "--workers",
    type=amounts.count,
    metavar="N",
    help="The most campaigns of a batch to run at a time.  [default: one on each GPU]",
)
@click.option("--down-after", is_flag=True, help="Give the rented pod back, however the run ends.")
@click.option("--renew", is_flag=True, help="Count the budget and the stall afresh from now.")
@_timeout("--iteration-timeout", "How long one agent process may run.")
@_timeout("--idle-timeout", "How long it may do nothing, while no trial runs.")
@_timeout("--retry-wait", "The first wait after a rate limit; it doubles, up to 15 min.")
@click.option("--tag", help="The campaign to start or go on with.")
@benchmark_option
@axis_option
@click.option(
    "--gpu",
    multiple=True,
    help="The GPU's index or UUID. Or another machine: ssh://USER@HOST, or a Host of your SSH "
    "config. With --agents, name several to spread the verdicts.",
)
@json_option
@click.pass_context
def run(
    context: click.Context,
    /,
    tag: str | None,
    benchmark: tuple[list[str], ...],
    axis: tuple[tuple[str, list[str]], ...],
    as_json: bool,
    **_: Any,
) -> int:
    """Optimise unattended: the library first, then fresh agents until a limit is reached.

    It goes on with the open campaign, or with the one that --tag names, even if that is finished.
    Otherwise it checks the layout and starts one. Limits are totals over all of a campaign's runs,
    and `none` lifts one. A flag that is left out keeps its last value.

    With --each, or a folder of tasks, it runs a batch of campaigns, which share the limits.
    """
    from autocuda.campaign.start import StartRequest

    source = context.get_parameter_source
    given = {k: v for k, v in context.params.items() if source(k) is ParameterSource.COMMANDLINE}
    gpu = (given := _as_options(given)).get("gpu")
    if "language" in given and not given.get("op_dir"):
        raise click.UsageError("--language needs --op-dir.")
    request = StartRequest(
        tag, [name for names in benchmark for name in names], merged_axes(axis), gpu
    )
    if batch := batches.find_members(given, request):
        return batches.emit_batch(as_json, batches.run_batch(*batch, request, given))
    if given.get("op_dir"):
        from autocuda.campaign.operators import workspace_for
        from autocuda.executors.target import remote_of

        os.chdir(workspace_for(given["op_dir"], context.params["language"], bool(remote_of(gpu))))
        click.echo(printable(f"Working in {Path.cwd()}"), err=True)
    with screen_for(as_json) as screen:
        found = _run_campaign(request, given, screen)
    emit(as_json, found, show_run(found))
    return _exit_code(found)


def _run_campaign(request: StartRequest, given: Record, screen: Screen) -> RunResult:
    from autocuda.cli.down_after import give_back, given_back_on_failure, pod_of
    from autocuda.executors.pods.rent import given_back
    from autocuda.proposers.agent.detach import first_answer, submit
    from autocuda.proposers.agent.launch import claim, launch

    say = partial(_say, screen)
    with claim(Repository(Path.cwd()), request, given) as claimed:
        if "ray_address" in given and not claimed.options.agents:
            raise click.UsageError(
                "--ray-address is for a batch or for several agents: add --each or --agents, or "
                "give --op-dir a folder of tasks."
            )
        pod = pod_of(claimed.campaign, request.gpu) if "down_after" in given else None
        guard = given_back_on_failure if "detach" in given else given_back
        with guard(pod, say) if pod else nullcontext():
            ready = launch(claimed, request, "renew" in given, say, screen.step)
            if "detach" not in given:
                return ready.drive(say, screen.step, given.get("ray_address"))
            ready.lock.release()
            on_ray = [f"--ray-address={given['ray_address']}"] if "ray_address" in given else []
            process = submit(ready.campaign, [*on_ray, "--down-after"] if pod else on_ray)
    try:
        return first_answer(ready.campaign, process, screen.step)
    finally:
        if pod and process.poll() is not None:  # it may have ended before it took the pod on
            give_back(pod, say)


@click.command()
@click.option("--now", is_flag=True, help="Do not wait for the verdict of a trial under way.")
@click.option("--tag", help="The campaign or batch, where several have a run.")
@json_option
def stop(now: bool, tag: str | None, as_json: bool) -> None:
    """End a run cleanly, and wait until it has ended. Any half-made edit is saved."""
    from autocuda.proposers.agent.closing import driven_campaigns, stop_run, summary
    from autocuda.proposers.batch.summary import stop_batch

    driven: list[Batch | Campaign] = [*batches.batches_to_stop(tag)]
    if not driven:
        driven += (c for c in driven_campaigns(Repository(Path.cwd())) if tag in (None, c.tag))
    if len(driven) > 1:
        tags = ", ".join(each.tag for each in driven)
        raise Refusal(f"Several campaigns have a run: {tags}. Name one with --tag.")
    chosen = driven[0] if driven else find_campaign(tag)
    with screen_for(as_json) as screen:
        screen.step("waiting for the run to end")
        if isinstance(chosen, Campaign):
            found = summary(stop_run(chosen, now, screen.say))
            emit(as_json, found, show_run(found))
        else:
            batches.emit_batch(as_json, stop_batch(chosen, now, screen.say))
