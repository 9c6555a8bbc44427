"""rocprofv3's kernel statistics, kernel trace and counter collection."""

import math
import re

from autocuda.core.errors import Unreadable
from autocuda.core.numbers import number
from autocuda.profile.capture import ROCPROF, Capture, Counters, ProfiledKernel, grouped
from autocuda.profile.tables import Row, Table, find_table

DERIVED = {
    "VALUBusy": "valu",
    "MfmaUtil": "tensor",
    "MemUnitBusy": "memory",
    "LDSBankConflict": "conflict_time",
    "VALUUtilization": "lanes",
    "OccupancyPercent": "occupancy",
}
TRAFFIC = ("FETCH_SIZE", "WRITE_SIZE")  # in KiB

_RESOURCES = {
    "VGPR_Count": "registers",
    "LDS_Block_Size": "shared_bytes",
    "Group_Segment_Size": "shared_bytes",
    "Scratch_Size": "scratch_bytes",
    "Private_Segment_Size": "scratch_bytes",
}
# The statistics of API calls, copies and whole domains have the same header as those of kernels.
_NO_KERNEL = re.compile(
    r"(__)?hip[A-Z]\w*|hsa_\w+|(roctx|nccl)[A-Z]\w*|MEMORY_COPY\w*|[A-Z_]+_API\w*|KERNEL_DISPATCH"
)


def read_rocprof_csv(text: str) -> Capture | None:
    """None if the text is none of the three. Raises Unreadable."""
    if table := find_table(text, "Kernel_Name", lambda cells: "Kernel_Name" in cells):
        kernels = grouped(_dispatches(table))
    elif table := find_table(
        text, "TotalDurationNs", lambda cells: {"Name", "Calls", "TotalDurationNs"} <= {*cells}
    ):
        kernels = _statistics(table)
    else:
        return None
    if not kernels:
        raise Unreadable("it lists no kernel")
    return Capture(ROCPROF, kernels)


def _required(row: Row, column: str) -> float:
    """A count, so any mark before three digits is a separator."""
    if (value := number(row[column], None)) is None:
        raise Unreadable(f"a row's {column} is {row[column][:40]!r}, which is no number")
    return value


def _statistics(table: Table) -> list[ProfiledKernel]:
    kernels = []
    for row in table.rows(fewest=len(table.header)):
        calls, seconds = int(_required(row, "Calls")), _required(row, "TotalDurationNs") / 1e9
        if calls and seconds and row["Name"].lower() not in ("", "total"):  # a spreadsheet's sum
            kernels.append(
                ProfiledKernel(row["Name"], "", calls, seconds, {"seconds": seconds / calls})
            )
    if kernels and all(_NO_KERNEL.fullmatch(kernel.name) for kernel in kernels):
        raise Unreadable(
            f"it times calls such as {kernels[0].name[:60]}, and no kernel; give the "
            "kernel_stats.csv that `rocprofv3 --kernel-trace --stats --output-format csv` writes"
        )
    return kernels


def _dispatches(table: Table) -> list[ProfiledKernel]:
    """A trace has one row a dispatch, and a collection one for each of its counters."""
    found: dict[object, tuple[Row, dict[str, float]]] = {}
    for index, row in enumerate(table.rows(fewest=len(table.header))):
        if not row["Kernel_Name"]:
            continue
        which = row.get("Dispatch_Id", row.get("Correlation_Id", index))
        key = (row.get("Process_Id"), which, row["Kernel_Name"]) if "Counter_Name" in row else index
        _, values = found.setdefault(key, (row, {}))
        if (value := number(row.get("Counter_Value", ""))) is not None:
            values[row.get("Counter_Name", "")] = value
    return [_dispatch(row, values) for row, values in found.values()]


def _dispatch(row: Row, values: dict[str, float]) -> ProfiledKernel:
    counters: Counters = {}
    if "End_Timestamp" in row:
        # A float would round timestamps of 19 digits to the nearest microsecond.
        start, end = row.get("Start_Timestamp", ""), row["End_Timestamp"]
        if not re.fullmatch(r"[0-9]{1,20} [0-9]{1,20}", f"{start} {end}"):
            raise Unreadable(f"a row's timestamps, {start[:30]} and {end[:30]}, are not whole")
        if int(end) > int(start):
            counters["seconds"] = (int(end) - int(start)) / 1e9
    for column, key in _RESOURCES.items():
        if (value := number(row.get(column, ""))) is not None:
            counters[key] = value
    if "registers" in counters:  # CDNA's accumulators lie in the same file, in a column apart
        counters["registers"] += number(row.get("Accum_VGPR_Count", "")) or 0
    # A card that lacks a counter may report it as 0, so 0 is taken for not collected.
    counters |= {key: values[name] for name, key in DERIVED.items() if values.get(name)}
    if "seconds" in counters and all(values.get(name) for name in TRAFFIC):
        counters["dram_rate"] = 1024 * sum(values[name] for name in TRAFFIC) / counters["seconds"]
    shape, items, threads = "", _size(row, "Grid_Size"), _size(row, "Workgroup_Size")
    if items and threads:  # a grid is counted in work-items
        counters |= {"blocks": math.ceil(items / threads), "threads": threads}
        shape = f"<<<{counters['blocks']}, {threads:.0f}>>>"
    return ProfiledKernel(row["Kernel_Name"], shape, 1, counters.get("seconds"), counters)


def _size(row: Row, name: str) -> float:
    columns = [name] if name in row else [f"{name}_{axis}" for axis in "XYZ"]
    return math.prod(number(row.get(column, "")) or 0 for column in columns)
