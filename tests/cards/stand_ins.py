"""Triton's kernels with no card: compiled for one, or interpreted."""

from importlib import import_module
from types import SimpleNamespace

import pytest

from autocuda.binary.architectures import ARCHITECTURES

MULTIPROCESSORS = {75: 40, 86: 82, 89: 128, 90: 132, 100: 148, 120: 170}  # of a card of each kind


def compiling_for(arch, monkeypatch, folder):
    """From now on a launch only compiles its kernel, and adds it to the list that this returns."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    triton = pytest.importorskip("triton", reason="needs Triton")
    launch, kernels = triton.runtime.JITFunction.run, []

    def compile_only(*arguments, **options):
        kernels.append(launch(*arguments, **options | {"warmup": True}))

    limits, sms = ARCHITECTURES[arch], MULTIPROCESSORS[arch]
    shared = limits.shared_bytes - limits.reserved_shared
    known = {"multiprocessor_count": sms, "max_shared_mem": shared}
    driver = SimpleNamespace(
        get_current_device=lambda: arch,  # Triton keeps what it has compiled for each device
        get_current_stream=lambda _: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", arch, 32),
        utils=SimpleNamespace(get_device_properties=lambda _: known),
    )
    card = SimpleNamespace(major=arch // 10, multi_processor_count=sms)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setattr(triton.runtime.JITFunction, "run", compile_only)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: card)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: divmod(arch, 10))
    return kernels


def interpreting(monkeypatch):
    """As under TRITON_INTERPRET=1, which would have to be set before Triton is imported."""
    triton = pytest.importorskip("triton", reason="needs Triton")
    import_module("triton.experimental.gluon.language")  # or it would wrap the patches, for good
    from triton.runtime import interpreter

    made = {}

    def interpreted(kernel):
        if kernel.fn not in made:
            made[kernel.fn] = interpreter.InterpretedFunction(kernel.fn)
        return made[kernel.fn]

    def run(kernel, *args, **options):
        patches = interpreter._patch_lang(triton.language.standard.sum.fn)
        try:
            interpreted(kernel).run(*args, **options)
        finally:
            patches.restore()

    def call(kernel, *args, **options):
        return interpreted(kernel).rewrite()(*args, **options)

    monkeypatch.setattr(triton.runtime.JITFunction, "run", run)
    monkeypatch.setattr(triton.runtime.JITFunction, "__call__", call)
