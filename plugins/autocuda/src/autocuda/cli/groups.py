"""Groups of commands: each is loaded on demand, and `--help` lists them by their job."""

import inspect
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import click


class OnDemand(Mapping[str, click.Command]):
    def __init__(self, alone: str, **together: str) -> None:
        """The commands that have a module of their own name in `cli`, then the others by module."""
        self._modules = {name: name for name in alone.split()}
        self._modules |= {name: key for key, names in together.items() for name in names.split()}

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(import_module(f"autocuda.cli.{self._modules[name]}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


class GroupedCommands(click.Group):
    def __init__(self, *arguments: Any, jobs: Mapping[str, str], **options: Any) -> None:
        """`jobs` has the names of the commands under each heading."""
        super().__init__(*arguments, **options)
        self.jobs = {heading: names.split() for heading, names in jobs.items()}

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for names in self.jobs.values() for name in names)
        for heading, names in self.jobs.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        paragraph = inspect.cleandoc(self.commands[name].help or "").partition("\n\n")[0]
        return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(paragraph.split()))[0]
