"""Kernels that do nothing but keep one pipe full. They are PTX, so the driver alone can run them.

Operands are random, since a card draws less power on zeros and then holds a higher clock.
"""

from __future__ import annotations

from dataclasses import dataclass

THREADS = 256
OPERAND_BYTES = 48 << 10

_CHAINS, _UNROLL = 8, 16  # independent sums to hide the latency, and rounds to hide the loop
_BYTES = {"b32": 4, "f32": 4, "f64": 8}


@dataclass(frozen=True)
class SpinKernel:
    """Its entry is `spin(operands, results, rounds)`, with 8 bytes of results for each thread."""

    ptx: str
    flops: int  # of one block in one round
    operand: str  # the type, as `struct` writes it


def kernels_for(arch: str) -> dict[str, SpinKernel]:
    """One for each pipe that the card has, and whose full rate these instructions reach."""
    number = int(arch.rstrip("a"))
    found = {
        "fp64": _fma(arch, "f64", "f64", "d", 1),
        "fp32": _fma(arch, "f32", "f32", "f", 1),
        "fp16": _fma(arch, "f16x2", "b32", "e", 2),
    }
    if number >= 80:
        shape = (16, 8, 4) if number >= 90 else (8, 8, 4)
        found["tensor_f64"] = _mma(arch, shape, "f64", "f64", "d")
    if number == 90:
        found["tensor_tf32"] = _wgmma(arch, 8, "tf32", "f", "")
        found["tensor_f16"] = _wgmma(arch, 16, "f16", "e", ", 0, 0")
    elif number >= 75 and number // 10 not in (10, 11):  # those need tcgen05
        if number >= 80:
            found["tensor_tf32"] = _mma(arch, (16, 8, 8), "tf32", "f32", "f")
        found["tensor_f16"] = _mma(arch, (16, 8, 16 if number >= 80 else 8), "f16", "f32", "e")
    return found


def _fma(arch: str, kind: str, register: str, operand: str, width: int) -> SpinKernel:
    """s² - 1.875 wanders and never overflows, and one register has no bank to collide in."""
    sums, form = 2 * _CHAINS, "%x0, %x1, {s}" if kind == "f16x2" else "{s}, {s}, -1.875"
    loop = [f"fma.rn.{kind} %s{i}, {form.format(s=f'%s{i}')};" for i in range(sums)]
    setup = _loaded("x", register, 2) + _loaded("s", register, sums, first=2)
    ptx = _program(arch, setup, loop * _UNROLL, register, sums)
    return SpinKernel(ptx, 2 * width * sums * _UNROLL * THREADS, operand)


def _mma(arch: str, shape: tuple[int, int, int], kind: str, total: str, operand: str) -> SpinKernel:
    m, n, k = shape
    register, packed = "f64" if kind == "f64" else "b32", 2 if kind == "f16" else 1
    a, b, c = m * k // 32 // packed, k * n // 32 // packed, m * n // 32
    loop = []
    for i in range(_CHAINS):
        sums = _list("s", i * c, c)
        factors = f"{_list('x', i % 2 * a, a)}, {_list('x', 2 * a + i // 2 * b, b)}"
        name = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{total}.{kind}.{kind}.{total}"
        loop.append(f"{name} {sums}, {factors}, {sums};")
    setup = _loaded("x", register, 2 * a + _CHAINS // 2 * b) + _loaded("s", total, _CHAINS * c)
    ptx = _program(arch, setup, loop * _UNROLL, total, _CHAINS * c)
    return SpinKernel(ptx, 2 * m * n * k * _CHAINS * _UNROLL * THREADS // 32, operand)


def _wgmma(arch: str, k: int, kind: str, operand: str, transposes: str) -> SpinKernel:
    """Both warpgroups go through 64 rows of a and 256 of b, each 128 bytes deep."""
    layout = 64 << 32 | 1 << 62  # 1024 bytes from 8 rows to the next, with the 128-byte swizzle
    setup = [
        f".shared .align 1024 .b8 tile[{OPERAND_BYTES}];",
        ".reg .b64 %word, %to, %a<4>, %b<4>;",
        "mov.u64 %to, tile;",
        *(f"shr.u64 %a{i}, %to, 4; add.u64 %a{i}, %a{i}, {layout + 2 * i};" for i in range(4)),
        *(f"add.u64 %b{i}, %a{i}, {(16 << 10) // 16};" for i in range(4)),
        "add.u64 %to, %to, %offset;",
        *(
            f"ld.global.b64 %word, [%from + {at}]; st.shared.b64 [%to + {at}], %word;"
            for at in range(0, OPERAND_BYTES, 8 * THREADS)
        ),
        "fence.proxy.async.shared::cta; bar.sync 0;",
        ".reg .f32 %s<128>;",
        *(f"mov.f32 %s{i}, 0.0;" for i in range(128)),
    ]
    name = f"wgmma.mma_async.sync.aligned.m64n256k{k}.f32.{kind}.{kind} {_list('s', 0, 128)}"
    loop = [
        "wgmma.fence.sync.aligned;",
        *(f"{name}, %a{i % 4}, %b{i % 4}, 1, 1, 1{transposes};" for i in range(_UNROLL)),
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
    ]
    ptx = _program(arch, setup, loop, "f32", 128)
    return SpinKernel(ptx, 2 * 64 * 256 * k * _UNROLL * THREADS // 128, operand)


def _list(name: str, first: int, count: int) -> str:
    return "{" + ", ".join(f"%{name}{i}" for i in range(first, first + count)) + "}"


def _loaded(name: str, register: str, count: int, first: int = 0) -> list[str]:
    loads = (
        f"ld.global.{register} %{name}{i}, [%from + {(first + i) * 256}];" for i in range(count)
    )
    return [f".reg .{register} %{name}<{count}>;", *loads]


def _program(arch: str, setup: list[str], loop: list[str], register: str, sums: int) -> str:
    """Every sum reaches the result, so that the assembler can drop none."""
    # The card's own target is for wgmma. Newer cards compile the older PTX.
    number = min(int(arch.rstrip("a")), 90)
    version = "8.0" if number == 90 else "7.0"
    target = "90a" if arch == "90a" else 80 if 80 < number < 90 else number
    bits = f"b{8 * _BYTES[register]}"
    lines = [
        f".version {version}",
        f".target sm_{target}",
        ".address_size 64",
        ".visible .entry spin(.param .u64 operands, .param .u64 results, .param .u32 rounds)",
        f".maxntid {THREADS}, 1, 1 {{",
        ".reg .u64 %from, %out, %offset; .reg .u32 %thread, %left; .reg .pred %more;",
        "ld.param.u64 %from, [operands]; ld.param.u64 %out, [results];",
        "ld.param.u32 %left, [rounds];",
        "mov.u32 %thread, %tid.x; mul.wide.u32 %offset, %thread, 8;",
        "add.u64 %from, %from, %offset; add.u64 %out, %out, %offset;",
        *setup,
        'again: .pragma "nounroll";',
        *loop,
        "sub.u32 %left, %left, 1; setp.ne.u32 %more, %left, 0; @%more bra again;",
        *(f"xor.{bits} %s0, %s0, %s{i};" for i in range(1, sums)),
        f"st.global.{bits} [%out], %s0;",
        "ret; }",
    ]
    return "\n".join(lines) + "\n"
