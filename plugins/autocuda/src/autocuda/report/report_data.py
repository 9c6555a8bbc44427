"""One pass over the ledger, into the plain data that the `report` package shows."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from dataclasses import replace
from datetime import datetime

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.caveats import caveats_of
from autocuda.campaign.offer import Offer, offer_of
from autocuda.core.redaction import Secrets
from autocuda.gpu.bandwidth import share_of_peak
from autocuda.gpu.roofline import roofline
from autocuda.records.events import (
    AnyEvent,
    Event,
    FinishEvent,
    StartEvent,
    TrialEvent,
    benchmarks_of,
)
from autocuda.records.figures import States
from autocuda.records.ledger import IDENTIFIERS, LedgerSummary, measured_by
from autocuda.records.limits import KEPT, PROTECTED_FILES
from autocuda.records.machine import CardRecord
from autocuda.records.recipe_gains import apply_commands, gains, without_recipes
from autocuda.records.results import RecipeGain
from autocuda.referee.estimate import weighted_mean
from autocuda.report.commands import reproduce
from autocuda.report.gains import Best, Gain
from autocuda.report.report_types import ChartStep, ReportData, ShownState, ShownTrial, as_shown

STATES_A_TRIAL = 24  # thousands of trials with hundreds of states each would fill the memory


def gather(campaign: Campaign) -> ReportData:
    secrets = campaign.secrets  # one may have become known since a record was written
    summary = campaign.ledger.opening()
    start = _masked(summary.start, secrets)
    best, began, at = Best(start), _seconds(start), 0.0
    trials, steps, others = list[ShownTrial](), list[ChartStep](), list[Event]()
    finish = None
    for record in (_masked(each, secrets) for each in campaign.ledger.records()):
        unapplied = summary.unapplied
        summary.add(record)
        at = max(at, _seconds(record) - began)  # a clock may be set back
        if record["event"] == "trial":
            trials.append(_shown(record, at, best, campaign, secrets))
            if record["status"] in KEPT:
                best.keep(record)
                finish = None
                steps.append(_step(best, summary, at, None))
            else:
                best.set_aside(record)
            continue
        others.append(record)
        if record["event"] == "finish" and record["commit"] == summary.head:
            finish = record
            if measured := measured_by(record, unapplied):
                best.measure(measured)
                steps.append(_step(best, summary, at, record))

    runs = [r for r in others if r["event"] == "run"]
    finishes = [r for r in others if r["event"] == "finish"]
    cards = [r["sitting"]["gpu"] for r in others if r["event"] == "start" or r["event"] == "resume"]
    plain = without_recipes(best.states(), summary.unapplied, start)
    if finish and finish.get("with_recipes"):
        plain = finish["states"]
    states, offer = _against_limits(plain, start, cards[-1]), offer_of(campaign, summary)
    shown = _on_the_branch(steps, offer)
    patched: RecipeGain = {
        "speedup": shown["speedup"],
        "commands": apply_commands(shown["unapplied"]),
    }
    return {
        "tag": campaign.tag,
        "branch": campaign.branch,
        "secrets": secrets,
        "offer": replace(offer, advice=secrets.masked(offer.advice)),
        "gain": {**shown, **shown["own"]},
        "with_recipes": patched if shown["unapplied"] else None,
        "caveats": [secrets.masked(caveat) for caveat in caveats_of(campaign.home, summary)],
        "start": start,
        "head": summary.head,
        "seconds": at,
        # After its stop, a run may still be taking its closing measurement.
        "running": bool(runs) and campaign.is_driven(),
        "finished": summary.finished,
        "finish": finish,
        "stop": summary.stop,
        "steps": steps,
        "states": secrets.masked_keys(states),
        "of_limit": _overall_share(states, best.weights),
        "trials": trials,
        "kept": [trial for trial in trials if trial["status"] in KEPT and trial["trial"]],
        "counts": Counter(trial["outcome"] for trial in trials if trial["trial"]),
        "notes": [r for r in others if r["event"] == "note"],
        "searches": [r for r in others if r["event"] == "tune"],
        "runs": runs,
        "iterations": [r for r in others if r["event"] == "iteration"],
        "cards": [card for card in cards if card],
        "environments": [r["environment"] for r in trials + finishes if "environment" in r],
        "commands": reproduce(
            start | {"axes": secrets.masked_json(start["axes"], frozenset())}, summary.head
        ),
    }


def _masked(record: AnyEvent, secrets: Secrets) -> AnyEvent:
    masked: AnyEvent = secrets.masked_json(record, IDENTIFIERS)
    return masked


def _step(best: Best, summary: LedgerSummary, at: float, finish: FinishEvent | None) -> ChartStep:
    patched = gains(summary.unapplied)
    logs = {name: math.log(patched.get(name, 1)) for name in summary.states} if patched else {}
    own = best.overall.plus(Gain(-weighted_mean(logs, best.weights) if logs else 0))
    return {
        "trial": summary.trials - 1,
        "commit": summary.head,
        "at": at,
        "measured": bool(finish),
        **best.overall.figures(),
        "own": (Gain.of(finish) if finish and finish.get("with_recipes") else own).figures(),
        "unapplied": list(summary.unapplied),
    }


def _on_the_branch(steps: list[ChartStep], offer: Offer) -> ChartStep:
    if offer.branch_is_sound:
        return steps[-1]
    return next((step for step in reversed(steps) if step["commit"] == offer.tip), steps[0])


def _shown(
    trial: TrialEvent, at: float, best: Best, campaign: Campaign, secrets: Secrets
) -> ShownTrial:
    states = trial["states"]
    moved = heapq.nlargest(
        STATES_A_TRIAL, states, lambda name: abs(math.log(states[name]["speedup"] or 1e-300))
    )
    chosen = {name: states[name] for name in moved} if len(moved) < len(states) else states
    # In an older campaign, the patch of such a trial holds the user's own files.
    theirs = "protected" not in trial and trial["reason"].startswith(PROTECTED_FILES)
    parent = best.parent_of(trial)
    return {
        **trial,
        # The ledger holds these names as they are, since the referee reads them back.
        "states": secrets.masked_keys(chosen),
        "files": [secrets.masked(path) for path in trial["files"]],
        "at": at,
        "reach": best.reach(trial) if trial["speedup"] and states else None,
        "step": best.step(trial).centre,
        "against": parent if trial["trial"] else None,
        "against_head": parent == best.head,
        "outcome": _outcome(trial),
        "more_states": len(states) - len(moved),
        "patch": campaign.patch_path(trial["trial"]) if trial["files"] and not theirs else None,
    }


def _outcome(trial: TrialEvent) -> str:
    """These say nothing new of the code, so they are not counted among its failures."""
    if trial.get("unjudged"):
        return "unjudged"
    if trial.get("interrupted"):
        return "interrupted"
    return "repeated" if "repeats" in trial else trial["status"]


def _against_limits(
    states: States, start: StartEvent, card: CardRecord | None
) -> dict[str, ShownState]:
    limits, ceilings = (card["limits"] or {}, card["ceilings"]) if card else ({}, {})
    shown = as_shown(states)
    for info in benchmarks_of(start).values():
        for name in info.states.keys() & states.keys():
            state, moved = shown[name], info.bytes_moved.get(name, 0)
            state |= {"better": info.better, "yardstick_name": info.yardstick}
            state["of_bandwidth"] = share_of_peak(state["after"], state["unit"], moved, limits)
            state.pop("of_roofline", None)
            state.pop("binds", None)
            shown[name] = {**state, **roofline(info, name, state["after"], ceilings)}
    return shown


def _overall_share(states: dict[str, ShownState], weights: dict[str, float]) -> float | None:
    if not all(state.get("of_limit") for state in states.values()):
        return None
    shares = {name: math.log(state["of_limit"]) for name, state in states.items()}
    return math.exp(weighted_mean(shares, weights))


def _seconds(record: Event) -> float:
    return datetime.fromisoformat(record["time"].replace("Z", "+00:00")).timestamp()
