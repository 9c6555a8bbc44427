"""The gain that only the referee's builds have, as they end by applying the kept recipes.

A merge does not give that gain unless the project's own build applies them too.
"""

from __future__ import annotations

from typing import TypedDict

from autocuda.core.paths import RECIPE_FOLDER, recipe_owner
from autocuda.records.events import FinishEvent, StartEvent, TrialEvent, benchmarks_of
from autocuda.records.figures import States


class UnappliedRecipes(TypedDict):
    paths: list[str]
    states: dict[str, float]  # their speed-up in each


Unapplied = dict[str, UnappliedRecipes]  # by benchmark


def after_keep(unapplied: Unapplied, trial: TrialEvent, start: StartEvent) -> Unapplied:
    """An edit that renews a recipe is credited to the source, and so is one that beats it."""
    after, recipes = dict(unapplied), trial.get("recipes", [])
    for name in dict.fromkeys(str(recipe_owner(each["path"])) for each in recipes):
        own = [each for each in recipes if recipe_owner(each["path"]) == name]
        known = after.pop(name, UnappliedRecipes(paths=[], states={}))
        paths = set(known["paths"]) - {each["path"] for each in own}
        paths |= {each["path"] for each in own if each["status"] == "applied"}
        states = dict(known["states"])
        are_new = all(each["path"] in trial.get("new_recipes", ()) for each in own)
        if trial["kind"] == "sass" or are_new:
            for state in benchmarks_of(start)[name].states.keys() & trial["states"].keys():
                states[state] = states.get(state, 1) * trial["states"][state]["speedup"]
        if paths:
            after[name] = {"paths": sorted(paths), "states": states}
    return after


def after_finish(unapplied: Unapplied, finish: FinishEvent) -> Unapplied:
    if "with_recipes" not in finish:  # then it timed the head with them, and never without
        return unapplied
    if not (patched := finish["with_recipes"]):
        return {}
    plain = finish["states"]
    return {
        name: {
            "paths": own["paths"],
            "states": {
                s: patched["states"][s]["speedup"] / plain[s]["speedup"] for s in own["states"]
            },
        }
        for name, own in patched["benchmarks"].items()
    }


def gains(unapplied: Unapplied) -> dict[str, float]:
    return {state: gain for own in unapplied.values() for state, gain in own["states"].items()}


def without_recipes(states: States, unapplied: Unapplied, start: StartEvent) -> States:
    """The states as the project's own build has them."""
    rates = (info for info in benchmarks_of(start).values() if info.better == "higher")
    higher, plain = {state for info in rates for state in info.states}, dict(states)
    for name, gain in gains(unapplied).items():
        if state := states.get(name):
            plain[name] = {**state, "speedup": state["speedup"] / gain}
            plain[name]["after"] *= 1 / gain if name in higher else gain
            for share in ("of_limit", "of_roofline"):
                if share in state:
                    plain[name][share] /= gain
            if "interval" in state:
                plain[name]["interval"] = [bound / gain for bound in state["interval"]]
    return plain


def apply_commands(benchmarks: list[str]) -> list[str]:
    """What the project's build must end with."""
    return [f"autocuda sass --apply {RECIPE_FOLDER}/{b} --cubin BUILT-FILE" for b in benchmarks]
