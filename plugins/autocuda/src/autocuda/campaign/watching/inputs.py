"""Finds out, by trying, which other inputs an application takes."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from pathlib import Path

from autocuda.benches.application.judge import Judge
from autocuda.benches.application.observation import Conditions, Observation
from autocuda.core.errors import Failure
from autocuda.core.progress import Progress
from autocuda.project.discover.arguments import Argument, arguments_in, with_arguments
from autocuda.project.fields import Command


@dataclass
class OtherInputs:
    unseen: list[str] = field(default_factory=list)
    vary: list[str] = field(default_factory=list)
    repeats: int | None = None  # an argument that adds launches, and changes no result
    takes_steps: bool = False  # whether one adds launches, and does change the results


def other_inputs(judge: Judge, run: Command, logs: Path, progress: Progress) -> OtherInputs:
    usual, found, ranges = judge.learned(run, logs), OtherInputs(), dict[Argument, str]()

    def attempt(text: str, seed: int = 0) -> Observation | None:
        progress(f"trying {text}" + (", with other random numbers" if seed else ""))
        try:
            return judge.try_input(run.model_copy(update={"command": text}), Conditions(seed), logs)
        except Failure:
            return None

    def has_other_results(other: Observation) -> bool:
        if [each.data.size for each in other.downloads or []] != usual.sizes:
            return True
        # What is printed may only echo the arguments.
        return bool(usual.reference.mismatch(other, prints=not len(usual.reference.downloads)))

    for argument in arguments_in(run.command):
        for value, span in argument.options():
            if other := attempt(with_arguments(run.command, {argument: value})):
                assert other.timeline and usual.run.timeline
                adds_launches = other.timeline.launches != usual.run.timeline.launches
                # Finer steps to the same end change results a little. A repetition changes no bit.
                if has_other_results(other) or usual.digest not in (None, other.digest()):
                    ranges[argument] = span
                    found.takes_steps |= adds_launches
                elif adds_launches and argument.text.isdigit():
                    found.repeats = max(found.repeats or 1, int(argument.text))
                    found.repeats = min(found.repeats, usual.run.timeline.launches)
                break
    found.unseen = [with_arguments(run.command, ranges)] if ranges else []
    for larger in (False, True):
        far = {argument: argument.far_option(span, larger) for argument, span in ranges.items()}
        tried, template = (
            with_arguments(run.command, {argument: far[argument][part] for argument in far})
            for part in (0, 1)
        )
        if tried != run.command and (other := attempt(tried)) and other.timeline:
            is_affordable = other.timeline.seconds < 1 + 3 * usual.reference.seconds
            found.unseen += [template] if is_affordable else []
    if (other := attempt(run.command, random.randrange(1, 2**30))) and has_other_results(other):
        found.vary = ["seed"]
    else:
        progress("trying other values in what it uploads")
        found.vary = ["uploads"] if judge.with_replacements(run, logs) else []
    return found
