"""A campaign's report."""

import os
from pathlib import Path
from typing import Any

import click

from autocuda.cli.output import emit, find_campaign, json_option, screen_for, tag_option

STDOUT = Path("-")


@click.command()
@click.option("--html", type=Path, metavar="FILE", help="Write the page here.")
@click.option("--markdown", type=Path, metavar="FILE", help="Write Markdown here; - prints it.")
@click.option("--watch", is_flag=True, help="Keep it current until Ctrl-C, or the run's end.")
@tag_option
@json_option
def report(
    html: Path | None, markdown: Path | None, watch: bool, tag: str | None, as_json: bool
) -> None:
    """Write the campaign's report: one HTML page, and Markdown for a pull request.

    With neither file named, both go to experiments/TAG/.
    """
    from autocuda.report import report_data, watching, writing
    from autocuda.report.markdown import as_markdown

    if html == STDOUT:
        raise click.UsageError("--html needs a file.")
    if markdown == STDOUT and (as_json or watch):
        raise click.UsageError(f"Choose `--markdown -` or {'--json' if as_json else '--watch'}.")
    campaign = find_campaign(tag)
    campaign.catch_up()
    os.nice(10)  # a trial may be measuring
    if markdown == STDOUT:
        if html:
            writing.write_report(
                campaign, html, None, writing.is_kept_current(campaign, html, None)
            )
        click.echo(as_markdown(report_data.gather(campaign)), nl=False)
        return
    if watch:
        advice = "Keeping it current; Ctrl-C stops."
        with screen_for(as_json) as screen:
            paths = watching.watch(
                campaign, html, markdown, lambda paths: screen.say(f"{_show(paths)}\n{advice}")
            )
    else:
        live = writing.is_kept_current(campaign, html, markdown)
        paths = writing.write_report(campaign, html, markdown, live)
    emit(as_json, paths, _show(paths))


def _show(paths: dict[str, Any]) -> str:
    return "\n".join(f"Wrote {paths[form]}" for form in ("html", "markdown") if paths[form])
