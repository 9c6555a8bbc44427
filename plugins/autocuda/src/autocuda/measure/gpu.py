"""The card: its identity and condition from NVML, its limits from the CUDA driver. Read-only."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from autocuda.errors import Refusal

# Bits of nvmlDeviceGetCurrentClocksEventReasons that mean the card is being held back.
_IDLE, _POWER_CAP = 0x1, 0x4
_THROTTLES = {
    _POWER_CAP: "power cap",
    0x8: "hardware",
    0x20: "heat",
    0x40: "heat",
    0x80: "power brake",
}

_LIMITS = {
    "multiprocessors": "MULTIPROCESSOR_COUNT",
    "l2_bytes": "L2_CACHE_SIZE",
    "shared_bytes_per_block": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "shared_bytes_per_sm": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "registers_per_sm": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "threads_per_sm": "MAX_THREADS_PER_MULTIPROCESSOR",
    "memory_bus_bits": "GLOBAL_MEMORY_BUS_WIDTH",
    "memory_clock_khz": "MEMORY_CLOCK_RATE",
}


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    arch: str  # as nvcc names it: 80, 90a
    driver: str

    def condition(self) -> dict[str, Any]:
        """Clocks, throttling and the number of processes now; None for what NVML withholds."""
        nvml = _nvml()
        bits = self._ask(nvml.nvmlDeviceGetCurrentClocksEventReasons)
        throttles = sorted({name for bit, name in _THROTTLES.items() if bit & (bits or 0)})
        return {
            "sm_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            "memory_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            "celsius": self._ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            "throttled_by": None if bits is None else throttles,
            "processes": self.compute_processes(),
        }

    def compute_processes(self) -> int | None:
        """How many hold a CUDA context. One that also draws belongs to the desktop."""
        computing = self._ask(_nvml().nvmlDeviceGetComputeRunningProcesses)
        if not computing:
            return None if computing is None else 0
        drawing = {p.pid for p in self._ask(_nvml().nvmlDeviceGetGraphicsRunningProcesses) or []}
        return sum(process.pid not in drawing for process in computing)

    def utilisation(self) -> int | None:
        """The percentage of the last moments in which a kernel ran."""
        rates = self._ask(_nvml().nvmlDeviceGetUtilizationRates)
        return int(rates.gpu) if rates else None

    def power_limit(self) -> int | None:
        """In watts."""
        milliwatts = self._ask(_nvml().nvmlDeviceGetEnforcedPowerLimit)
        return milliwatts // 1000 if milliwatts else None

    def working_clock(self) -> tuple[int, bool] | None:
        """The SMs' MHz, and whether the power cap holds them back. None while the card rests."""
        nvml = _nvml()
        bits = self._ask(nvml.nvmlDeviceGetCurrentClocksEventReasons) or 0
        mhz = self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM)
        return (mhz, bool(bits & _POWER_CAP)) if mhz and not bits & _IDLE else None

    def _ask(self, query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return query(_nvml().nvmlDeviceGetHandleByIndex(self.index), *arguments)
        except _nvml().NVMLError:
            return None

    def limits(self) -> dict[str, int] | None:
        """What the CUDA driver says of the card, or None where it cannot be asked."""
        from cuda.bindings import driver

        def checked(result: tuple[Any, ...]) -> Any:
            if result[0] != driver.CUresult.CUDA_SUCCESS:
                raise RuntimeError(result[0])
            return result[-1]

        try:
            checked(driver.cuInit(0))
            for ordinal in range(checked(driver.cuDeviceGetCount())):
                device = checked(driver.cuDeviceGet(ordinal))
                if checked(driver.cuDeviceGetUuid(device)).bytes.hex() in self.uuid.replace(
                    "-", ""
                ):
                    attributes = driver.CUdevice_attribute
                    return {"memory_bytes": checked(driver.cuDeviceTotalMem(device))} | {
                        key: checked(
                            driver.cuDeviceGetAttribute(
                                getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device
                            )
                        )
                        for key, name in _LIMITS.items()
                    }
        except RuntimeError:
            pass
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
    nvml = _nvml()
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount() if nvml else 0):
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
            # From Hopper on, the tensor-core instructions need the card's own "a" target.
            arch = f"{major}{minor}{'a' if major >= 9 else ''}"
            uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
            gpus.append(Gpu(index, uuid, name, arch, nvml.nvmlSystemGetDriverVersion()))
        except nvml.NVMLError:
            continue  # a card that this user may not open, or one that has fallen off the bus
    return gpus


def choose_gpu(wanted: str | None = None) -> Gpu | None:
    """The card with this index or UUID. By default the first visible one, or None without any."""
    gpus = list_gpus()
    if wanted is None or wanted == "local":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if not gpus or visible in ("", "-1"):
            return None
        if visible is None:
            return gpus[0]
        wanted = visible.split(",")[0].strip()
    for gpu in gpus:
        if wanted == str(gpu.index) or (wanted.startswith("GPU-") and gpu.uuid.startswith(wanted)):
            return gpu
    if not gpus:
        raise Refusal(f"There is no GPU {wanted}, nor any other. Run `autocuda doctor`.")
    known = ", ".join(f"{gpu.index} ({gpu.name})" for gpu in gpus)
    raise Refusal(f"There is no GPU {wanted}. This machine has: {known}. Name one with --gpu.")


def toolkit_version() -> str | None:
    try:
        banner = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"V(\d+\.\d+\.\d+)", banner.stdout)
    return found[1] if found else None
