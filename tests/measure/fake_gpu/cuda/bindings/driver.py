"""Stands in for the CUDA driver: a card with 40 MiB of L2 and a peak of 1,000 GB/s."""

from types import SimpleNamespace

_LIMITS = {"L2_CACHE_SIZE": 40 << 20, "GLOBAL_MEMORY_BUS_WIDTH": 4000, "MEMORY_CLOCK_RATE": 10**6}


class _Attributes:
    def __getattr__(self, name):
        return _LIMITS.get(name.removeprefix("CU_DEVICE_ATTRIBUTE_"), 64)


CUresult = SimpleNamespace(CUDA_SUCCESS=0)
CUdevice_attribute = _Attributes()

globals().update(
    cuInit=lambda _: (0,),
    cuDeviceGetCount=lambda: (0, 1),
    cuDeviceGet=lambda ordinal: (0, ordinal),
    cuDeviceGetUuid=lambda _: (0, SimpleNamespace(bytes=b"\xfa")),
    cuDeviceTotalMem=lambda _: (0, 1 << 34),
    cuDeviceGetAttribute=lambda value, _: (0, value),
)
