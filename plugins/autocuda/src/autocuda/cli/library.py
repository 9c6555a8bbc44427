"""Known optimisations: library list, show, try and add."""

from __future__ import annotations

from contextlib import ExitStack

import click

from autocuda.cli import amounts
from autocuda.cli.groups import GroupedCommands
from autocuda.cli.output import (
    emit,
    find_campaign,
    json_option,
    not_blank,
    open_campaign,
    screen_for,
    tag_option,
)
from autocuda.cli.trials import summary_of
from autocuda.core.errors import Refusal
from autocuda.core.words import duration
from autocuda.proposers.agent import in_iteration
from autocuda.proposers.tune.options import LIBRARY_BUDGET
from autocuda.report.library import show_added, show_entries, show_entry

_WORDS_FOR_TIMES = {"0": 0.0, "none": amounts.seconds("365d")}


@click.group(cls=GroupedCommands, jobs={"Commands": "list show try add"})
@click.pass_context
def library(context: click.Context) -> None:
    """Try known optimisations, and add your own campaigns' to them."""
    if in_iteration() and context.invoked_subcommand not in ("list", "show"):
        raise Refusal("Under `autocuda run`, an agent may use only `library list` and `show`.")


@library.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Say what each entry gained, and whether it fits the open campaign."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.library.catalogue import Catalogue
    from autocuda.proposers.library.listing import described, fit
    from autocuda.proposers.library.offers import Offers

    catalogue = Catalogue.read()
    notes = list(catalogue.unreadable.values())
    with ExitStack() as stack, screen_for(as_json) as screen:
        offers: Offers | None
        try:
            offers = Offers(CampaignConfig.of(stack.enter_context(open_campaign())))
            offers.ask_about(catalogue.entries, screen.step)
        except Refusal as refusal:
            offers = None
            notes.append(f"only an open campaign shows what fits. {refusal}")
        entries = [described(entry) | fit(entry, offers) for entry in catalogue.entries]
    listing = {"entries": entries, "notes": notes}
    emit(as_json, listing, show_entries(listing))


@library.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Print an entry's notes and its code."""
    from autocuda.proposers.library.catalogue import Catalogue
    from autocuda.proposers.library.listing import code_of, described

    entry = Catalogue.read().named(name)
    found = described(entry) | {"notes": entry.notes, "files": code_of(entry)}
    emit(as_json, found, show_entry(found))


def _tuning_time(text: str) -> float:
    return _WORDS_FOR_TIMES[text] if text in _WORDS_FOR_TIMES else amounts.seconds(text)


@library.command("try")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--tune",
    "budget",
    type=_tuning_time,
    metavar="TIME",
    help="For tuning what was kept. 0 tunes nothing, and `none` lifts the limit.  "
    f"[default: {duration(LIBRARY_BUDGET)}, or 0 for a model with a long step]",
)
@json_option
def try_(names: tuple[str, ...], budget: float | None, as_json: bool) -> None:
    """Put each entry that fits to a trial, and tune what is kept."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.library.catalogue import Catalogue
    from autocuda.proposers.library.trying import Tryout

    catalogue = Catalogue.read()
    named = [catalogue.named(name) for name in names]
    with open_campaign() as campaign, screen_for(as_json) as screen:
        config, before = CampaignConfig.of(campaign), campaign.ledger.summary().offset
        for why in catalogue.unreadable.values():
            screen.say(f"note: {why}")
        entries = [entry for entry in catalogue.entries if entry in named]
        for _ in Tryout(config, screen.say, screen.step).steps(
            entries or catalogue.for_(config.layout), budget
        ):
            pass
        trials = list(campaign.ledger.trials(before))
    nothing = "Nothing was put to a trial. `autocuda library list` says which entries fit."
    emit(as_json, trials, summary_of(trials) if trials else nothing)


@library.command()
@click.argument("name", required=False)
@click.option(
    "--applies-to",
    type=not_blank("the text", 300),
    metavar="TEXT",
    help="A sentence for later readers.  [default: its benchmarks and files]",
)
@click.option("--force", is_flag=True, help="Replace your entry of that name.")
@tag_option
@json_option
def add(
    name: str | None, applies_to: str | None, force: bool, tag: str | None, as_json: bool
) -> None:
    """Store what this campaign kept, on this machine, for later campaigns."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.library import adding
    from autocuda.proposers.library.listing import described

    campaign = find_campaign(tag)
    with campaign.locked(), screen_for(as_json) as screen:
        entry = adding.add(CampaignConfig.of(campaign), name, applies_to, force, screen.step)
    emit(as_json, described(entry), show_added(described(entry)))
