"""ncu's details and raw pages, and their summaries by kernel, as `--csv` prints them."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from autocuda.core.errors import Unreadable
from autocuda.core.numbers import number, readings
from autocuda.core.units import seconds_in
from autocuda.profile.capture import NCU, Capture, ProfiledKernel, grouped
from autocuda.profile.ncu_metrics import counters_from, metric_name, metrics_in_rule
from autocuda.profile.tables import Row, Table, find_table

_DEVICE = "device__attribute_display_name"
_FRACTION = re.compile(r"[.,]\d\d?$")
_SCALED = re.compile(r"([KMGT])(?:byte|cycle|sector|inst)")


@dataclass
class _Launch:
    row: Row  # its first
    printed: dict[str, tuple[str, str]] = field(default_factory=dict)  # a value and its unit
    from_rules: dict[str, float] = field(default_factory=dict)
    device: str | None = None

    def take(self, name: str, value: str, unit: str) -> None:
        if name == _DEVICE:
            self.device = value
        elif known := metric_name(name, unit):
            self.printed.setdefault(known, (value, unit))

    def kernel(self, mark: str | None) -> ProfiledKernel:
        metrics = dict(self.from_rules)
        for name, (text, unit) in self.printed.items():
            if (value := number(text, mark)) is not None:
                metrics[name] = value * _scale(unit)
        counters, row = counters_from(metrics), self.row
        grid, block = (re.findall(r"\d{1,10}", row.get(f"{k} Size", "")) for k in ("Grid", "Block"))
        shape = ""
        if len(grid) == len(block) == 3:
            shape = f"<<<({', '.join(grid)}), ({', '.join(block)})>>>"
            counters.setdefault("blocks", math.prod(map(float, grid)))
            counters.setdefault("threads", math.prod(map(float, block)))
        count = max(1, int(number(row.get("Invocations", "1"), mark) or 1))
        seconds = counters["seconds"] * count if "seconds" in counters else None
        place = int(row["ID"]) if "ID" in row else None
        return ProfiledKernel(row["Kernel Name"], shape, count, seconds, counters, place)


def read_ncu_csv(text: str) -> Capture | None:
    """None if the text holds no such page. Raises Unreadable."""
    table = find_table(text, "Kernel Name", lambda cells: {"Kernel Name", "Process ID"} <= {*cells})
    if table is None:
        return None
    launches = list(_by_row(table) if "Metric Name" in table.header else _by_column(table))
    mark = _decimal_mark(value for launch in launches for value, _ in launch.printed.values())
    if not launches:
        raise Unreadable("it lists no launch")
    kernels = grouped(launch.kernel(mark) for launch in launches)
    return Capture(NCU, kernels, device=launches[0].device)


def _decimal_mark(values: Iterable[str]) -> str | None:
    """ncu prints two decimals, so a mark before the last one or two digits is no separator."""
    fractions = (text for value in values if _FRACTION.search(text := value[:60].strip()))
    marks = {mark for text in fractions for mark in readings(text)}
    if len(marks) > 1:
        raise Unreadable("it mixes decimal points and decimal commas")
    return marks.pop() if marks else None


def _scale(unit: str) -> float:
    """What brings a value to seconds, or to plain bytes, cycles or sectors."""
    if prefix := _SCALED.match(unit):
        return float(1000 ** ("KMGT".index(prefix[1]) + 1))
    return seconds_in(re.sub(r"^([mun])second$", r"\1s", unit)) or 1.0


def _is_launch(row: Row) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", row.get("ID", row["Process ID"])))


def _by_row(table: Table) -> Iterator[_Launch]:
    value = "Metric Value" if "Metric Value" in table.header else "Average"
    if value not in table.header:
        raise Unreadable("it has no column Metric Value")
    needed = max(map(table.header.index, (value, "Metric Name", "Kernel Name", "Process ID")))
    launches: dict[tuple[str, ...], _Launch] = {}
    for row in filter(_is_launch, table.rows(fewest=needed + 1)):
        columns = "ID", "Process ID", "Kernel Name", "Grid Size", "Block Size"
        launch = launches.setdefault(tuple(row.get(name, "") for name in columns), _Launch(row))
        launch.take(row["Metric Name"], row[value], row.get("Metric Unit", ""))
        launch.from_rules |= metrics_in_rule(row.get("Rule Description", ""))
    return iter(launches.values())


def _by_column(table: Table) -> Iterator[_Launch]:
    units: Row | None = None
    for row in table.rows(fewest=len(table.header)):
        if not row["Kernel Name"]:
            units = row
        elif _is_launch(row):
            if units is None:
                raise Unreadable("it lacks the row of units under its header")
            launch = _Launch({name: value for name, value in row.items() if "_" not in name})
            for name, value in row.items():
                if "_" in name:
                    launch.take(name, value, units[name])
            yield launch
