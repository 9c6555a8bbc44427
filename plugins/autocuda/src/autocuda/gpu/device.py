"""The card: its identity and condition from NVML, its limits from the CUDA driver. Read-only."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.records.machine import Clocks, Environment

# Bits of nvmlDeviceGetCurrentClocksEventReasons that mean the card is being held back.
_IDLE, _POWER_CAP = 0x1, 0x4
_THROTTLES = {
    _POWER_CAP: "power cap",
    0x8: "hardware",
    0x20: "heat",
    0x40: "heat",
    0x80: "power brake",
}

_VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Gpu:
    """A card, or one MIG slice of it."""

    index: int  # the card's, as NVML and nvidia-smi count
    uuid: str  # as CUDA_VISIBLE_DEVICES takes it
    name: str
    arch: str  # as nvcc names it: 80, 90a
    driver: str

    def clocks(self) -> Clocks:
        nvml, bits = _nvml(), self._clock_reasons()
        throttles = sorted({name for bit, name in _THROTTLES.items() if bit & (bits or 0)})
        return {
            "sm_mhz": self._ask("ClockInfo", nvml.NVML_CLOCK_SM),
            "memory_mhz": self._ask("ClockInfo", nvml.NVML_CLOCK_MEM),
            "celsius": self._ask("Temperature", nvml.NVML_TEMPERATURE_GPU),
            "throttled_by": None if bits is None else throttles,
        }

    def condition(self) -> dict[str, object]:
        return {**self.clocks(), "processes": self.compute_processes()}

    def compute_processes(self) -> int | None:
        """How many NVML lists with a CUDA context. One that also draws belongs to the desktop."""
        computing = _query("ComputeRunningProcesses", self._own_handle())
        if not computing:
            return None if computing is None else 0
        drawing = self.drawing_processes()
        return sum(process.pid not in drawing for process in computing)

    def drawing_processes(self) -> set[int]:
        return {each.pid for each in _query("GraphicsRunningProcesses", self._own_handle()) or []}

    def utilisation(self) -> int | None:
        """The percentage of the last moments in which a kernel ran. MIG and Jetson give none."""
        rates = _query("UtilizationRates", self._own_handle())
        return int(rates.gpu) if rates else None

    def power_limit(self) -> int | None:
        """In watts."""
        milliwatts = self._ask("EnforcedPowerLimit")
        return milliwatts // 1000 if milliwatts else None

    def working_clock(self) -> tuple[int, bool] | None:
        """The SMs' MHz, and whether the power cap holds them back. None while the card rests."""
        bits, mhz = self._clock_reasons() or 0, self._ask("ClockInfo", _nvml().NVML_CLOCK_SM)
        return (mhz, bool(bits & _POWER_CAP)) if mhz and not bits & _IDLE else None

    def limits(self) -> dict[str, int] | None:
        """What the CUDA driver says of the card, or None where it cannot be asked."""
        return (_first_cuda_device(self.uuid) or {}).get("limits")

    def _clock_reasons(self) -> Any:
        bits = self._ask("CurrentClocksEventReasons")
        return self._ask("CurrentClocksThrottleReasons") if bits is None else bits  # before 535

    def _ask(self, name: str, *arguments: int) -> Any:
        """Of the whole card, whose clocks and power all its slices share."""
        return _query(name, _query("HandleByIndex", self.index), *arguments)

    def _own_handle(self) -> Any:
        if self.uuid.startswith("MIG-"):
            return _query("HandleByUUID", self.uuid)
        return _query("HandleByIndex", self.index)


def _query(name: str, subject: Any, *arguments: int) -> Any:
    """nvmlDeviceGet<name>. None if the card, the driver or the module has no such answer."""
    function = getattr(_nvml(), f"nvmlDeviceGet{name}", None)
    if function is None or subject is None:
        return None
    try:
        return function(subject, *arguments)
    except _nvml().NVMLError:
        return None


@cache
def _nvml() -> Any:
    """The initialised NVML module, or None without a driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def list_gpus() -> list[Gpu]:
    """A card that MIG has divided is listed as its slices."""
    nvml = _nvml()
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount() if nvml else 0):
        # Passes over a card that this user may not open, or one that has fallen off the bus.
        with suppress(nvml.NVMLError):
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
            # From Hopper on, the tensor-core instructions need the card's own "a" target.
            arch = f"{major}{minor}{'a' if major >= 9 else ''}"
            # On Jetson, NVML leaves out the prefix that CUDA needs.
            uuid = "GPU-" + nvml.nvmlDeviceGetUUID(handle).removeprefix("GPU-")
            name = nvml.nvmlDeviceGetName(handle)
            card = Gpu(index, uuid, name, arch, nvml.nvmlSystemGetDriverVersion())
            gpus += _slices(card, handle) or [card]
    return gpus


def _slices(card: Gpu, handle: Any) -> list[Gpu]:
    places = range(_query("MaxMigDeviceCount", handle) or 0)
    slices = (_query("MigDeviceHandleByIndex", handle, place) for place in places)
    return [
        replace(card, uuid=uuid, name=_query("Name", each) or card.name)
        for each in slices
        if (uuid := _query("UUID", each))
    ]


def choose_gpu(wanted: str | None = None) -> Gpu | None:
    """The card with this index or UUID. By default CUDA's first, or None without any."""
    gpus, asked = list_gpus(), f"GPU {wanted}"
    if wanted is None or wanted == "local":
        visible = os.environ.get(_VISIBLE)
        wanted = None if visible is None else visible.split(",")[0].strip()
        if not gpus or (wanted is not None and re.fullmatch(r"|-\d+", wanted)):
            return None
        found, asked = _visible_first(gpus, wanted), f"GPU for {_VISIBLE}={visible}"
    elif not gpus:
        raise Refusal(f"There is no {asked}, nor any other. Run `autocuda doctor`.")
    else:
        found = _named(gpus, wanted)
    if found:
        return found
    known = ", ".join(
        f"{gpu.uuid if gpu.uuid.startswith('MIG-') else gpu.index} ({gpu.name})" for gpu in gpus
    )
    raise Refusal(f"There is no {asked}. This machine has: {known}. Name one with --gpu.")


def visible_gpus() -> list[Gpu]:
    """All that CUDA may use."""
    gpus = list_gpus()
    if (visible := os.environ.get(_VISIBLE)) is None:
        return gpus
    entries = takewhile(
        lambda entry: not re.fullmatch(r"|-\d+", entry), map(str.strip, visible.split(","))
    )
    return [gpu for entry in entries if (gpu := _visible_first(gpus, entry))]


def _visible_first(gpus: list[Gpu], entry: str | None) -> Gpu | None:
    """CUDA numbers the fastest card first, and NVML goes by the bus. So CUDA is asked."""
    if len(gpus) > 1 and (entry is None or entry.isdigit()):
        device = _first_cuda_device(entry)
        if device or (device is not None and entry):
            return _same(gpus, device)
    return gpus[0] if entry is None else _named(gpus, entry)


def _named(gpus: list[Gpu], name: str) -> Gpu | None:
    if name.isdigit():
        return next((gpu for gpu in gpus if name == str(gpu.index)), None)
    found = [gpu for gpu in gpus if gpu.uuid.startswith((name, f"GPU-{name}"))]
    if len(found) > 1:
        uuids = ", ".join(gpu.uuid for gpu in found)
        raise Refusal(f"{name!r} fits several GPUs: {uuids}. Give more of one's UUID.")
    if not found and name.startswith(("GPU-", "MIG-")):
        # CUDA also takes a divided card's UUID, and MIG-GPU-<UUID>/<instance>/<instance>.
        return _same(gpus, _first_cuda_device(name))
    return next(iter(found), None)


def _same(gpus: list[Gpu], device: dict[str, Any] | None) -> Gpu | None:
    return next((g for g in gpus if device and device["uuid"] in g.uuid.replace("-", "")), None)


@cache
def _first_cuda_device(visible: str | None) -> dict[str, Any] | None:
    """Under this CUDA_VISIBLE_DEVICES. Empty if there is none, and None if CUDA does not answer."""
    env = os.environ | own_imports() | ({} if visible is None else {_VISIBLE: visible})
    command = [sys.executable, "-m", "autocuda.gpu.driver"]
    with suppress(subprocess.SubprocessError, ValueError):
        printed = subprocess.check_output(
            command, cwd="/", env=env, stderr=subprocess.DEVNULL, timeout=120
        )
        return dict(json.loads(printed.strip().rpartition(b"\n")[2]))
    return None


def own_imports() -> dict[str, str]:
    """The environment in which another Python imports what this one does."""
    return {"PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)}


def toolkit_version() -> str | None:
    try:
        banner = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"V(\d+\.\d+\.\d+)", banner.stdout)
    return found[1] if found else None


def environment_of(gpu: Gpu | None, others: int | None, toolkit: str | None) -> Environment:
    return {
        "gpu": gpu.name if gpu else None,
        "uuid": gpu.uuid if gpu else None,
        "driver": gpu.driver if gpu else None,
        "clocks": gpu.clocks() if gpu else None,
        "other_processes": others,
        "toolkit": toolkit,
    }
