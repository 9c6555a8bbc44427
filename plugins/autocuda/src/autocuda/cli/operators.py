"""PyTorch workspaces: new, dump and suite."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from autocuda import languages
from autocuda.cli import amounts
from autocuda.cli.campaigns import listed_names
from autocuda.cli.output import emit, find_own_campaign, json_option, screen_for
from autocuda.cli.profile import version_named

language_option = click.option(
    "--language",
    type=click.Choice(languages.NAMES),
    default=languages.DEFAULT,
    show_default=True,
    help="Of the solution.",
)


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9][0-9]{0,8}(,[1-9][0-9]{0,8}){0,7}", text):
        raise ValueError("give up to eight whole numbers, as in 1,16")
    return list(dict.fromkeys(map(int, text.split(","))))


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@click.option(
    "--from",
    "source",
    required=True,
    metavar="TASK",
    help="A workload file, hf:NAME, a SOL-ExecBench or flashinfer-bench folder, a KernelBench "
    "file, or a built-in operator.",
)
@language_option
@click.option(
    "--task",
    type=click.Choice(["decode", "forward", "train"]),
    help="For hf:NAME.  [default: decode, or forward if it cannot generate]",
)
@click.option("--random-weights", is_flag=True, help="For hf:NAME: read only its configuration.")
@click.option("--batch", type=_sizes, metavar="N,N", help="For hf:NAME: the batch sizes.")
@click.option(
    "--length",
    type=_sizes,
    metavar="N,N",
    help="For hf:NAME: the lengths of prompts, or an image's side.",
)
@click.option(
    "--new-tokens", type=click.IntRange(1), metavar="N", help="To decode.  [default: 128]"
)
@click.option(
    "--dtype",
    type=click.Choice(["bfloat16", "float16", "float32"]),
    help="For hf:NAME.  [default: its own]",
)
@click.option(
    "--no-run", is_flag=True, help="Do not try a model's step here, as its GPU is elsewhere."
)
@json_option
def new(folder: Path, source: str, language: str, no_run: bool, as_json: bool, **hub: Any) -> None:
    """Make a git workspace from a PyTorch model or task, ready for `start` or `run`.

    A workload file defines build(), examples() and perhaps step(). hf:NAME writes one for a Hugging
    Face model, or for a local folder.

    The built-in operators are copy, scale, vector_add, reduction_sum, softmax, rmsnorm, layernorm,
    swiglu, matmul and decode_attention. A task's code is run, so take only one that you trust.
    """
    from autocuda.campaign.operators import new_workspace
    from autocuda.core.words import count
    from autocuda.models.hub import HubOptions

    options = HubOptions(**{name: value for name, value in hub.items() if value})
    result = new_workspace(folder, source, language, options, tries=not no_run)
    word = "example" if result["format"] == "model" else "workload"
    counted = f", with {count(result['workloads'], word)}" if result["workloads"] else ""
    lines = [f"Made {folder}: {result['benchmark']}{counted}."]
    lines += [f"  note: {note}" for note in result["notes"]]
    emit(
        as_json,
        result,
        "\n".join([*lines, "Go there, and run `autocuda start` or `autocuda run`."]),
    )


@click.command()
@click.option(
    "--trial",
    "version",
    type=version_named,
    default="edit",
    metavar="N|head|edit",
    help="Which version.  [default: the working tree]",
)
@json_option
def dump(version: str, as_json: bool) -> None:
    """Write out an operator's compiled kernels: Triton's IR, the PTX and the SASS."""
    from autocuda.campaign.dump import dump as write_out

    campaign = find_own_campaign()
    with campaign.locked(), screen_for(as_json) as screen:
        result = write_out(campaign, version, screen.step)
    shown = [name for name in result["files"] if name.endswith(".sass")]
    lines = [f"{result['version']}, in {result['folder']}", *(f"  {name}" for name in shown)]
    if "/" in "".join(shown):
        lines.append("  Triton's .ttir, .ttgir, .llir and .ptx lie beside each.")
    emit(as_json, result, "\n".join([*lines, *(f"  note: {note}" for note in result["notes"])]))


@click.command()
@click.option(
    "--op",
    "operators",
    type=listed_names,
    multiple=True,
    metavar="NAME,NAME",
    help="Or decode_step.  [default: all]",
)
@click.option(
    "--backend",
    "backends",
    type=listed_names,
    multiple=True,
    metavar="NAME,NAME",
    help="Of autocuda, eager and compile.  [default: all]",
)
@click.option(
    "--dtype",
    type=click.Choice(["bfloat16", "float16", "float32"]),
    default="bfloat16",
    help="[default: bfloat16]",
)
@click.option(
    "--numel",
    type=amounts.count,
    metavar="N",
    help="Of a row-wise operator's input, in whole rows.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="suite-results",
    metavar="DIR",
    help="For suite.jsonl, which is appended to, and suite.md.  [default: suite-results]",
)
@click.option("--gpu", help="The GPU's index, as nvidia-smi shows it, or its UUID.")
@json_option
def suite(
    operators: tuple[list[str], ...], backends: tuple[list[str], ...], as_json: bool, **rest: Any
) -> int:
    """Time the built-in operators' recorded kernels beside eager PyTorch and torch.compile."""
    from autocuda.core.files import write_atomically
    from autocuda.operators.suite import run_suite
    from autocuda.report.suite import show_suite, suite_markdown

    operators_named, backends_named = (
        [name for names in given for name in names] for given in (operators, backends)
    )
    with screen_for(as_json) as screen:
        result = run_suite(operators_named, backends_named, progress=screen.step, **rest)
    write_atomically(page := rest["out"] / "suite.md", suite_markdown(result["rows"]).encode())
    result["markdown"] = str(page)
    emit(as_json, result, f"{show_suite(result['rows'])}\n{result['jsonl']}\n{result['markdown']}")
    return int(any(row["error"] for row in result["rows"]))
