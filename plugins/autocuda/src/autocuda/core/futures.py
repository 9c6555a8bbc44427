"""Waits for threads' work in a way that Ctrl-C can end."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

T = TypeVar("T")

_WAKING_SECONDS = 0.1


def as_completed(futures: Iterable[Future[T]]) -> Iterator[Future[T]]:
    """Python's own sleeps through a signal that goes to another thread, or comes just before."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, _WAKING_SECONDS, FIRST_COMPLETED)
        yield from done


def results_of(futures: Iterable[Future[T]]) -> list[T]:
    """In their order, so the first one's error is the one that is raised."""
    return [next(as_completed([each])).result() for each in futures]
