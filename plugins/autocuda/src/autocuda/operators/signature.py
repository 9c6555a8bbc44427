"""The C function that a CUDA solution defines, and the C++ through which PyTorch could call it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from autocuda.operators import HEADER_FILE
from autocuda.operators.task import DTYPES, Argument, Task
from autocuda.project.formula import Formula

_RESERVED = re.compile(
    "auto|bool|case|char|const|default|do|double|float|int|long|new|operator|run|short|signed|"
    "static|stream|switch|template|this|union|unsigned|void"
)


def c_name(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return (
        f"{plain}_" if _RESERVED.fullmatch(plain) else f"_{plain}" if plain[0].isdigit() else plain
    )


def scalar_type(argument: Argument) -> str:
    return "double" if "float" in argument.dtype else "std::int64_t"


@dataclass(frozen=True)
class Signature:
    """Its inputs, its outputs, the variable axes, and last the stream."""

    inputs: Sequence[Argument]
    outputs: Sequence[Argument]
    variables: Sequence[str] = ()
    constants: Sequence[tuple[str, int]] = ()
    formulas: Sequence[tuple[str, str]] = ()

    @classmethod
    def of(cls, task: Task) -> Signature:
        constants = [(name, axis) for name, axis in task.axes.items() if isinstance(axis, int)]
        formulas = [(n, axis.text) for n, axis in task.axes.items() if isinstance(axis, Formula)]
        return cls(task.inputs, task.outputs, task.variables, constants, formulas)

    def header(self) -> str:
        tensors = [*(each for each in self.inputs if each.shape is not None), *self.outputs]
        types = {each.dtype for each in tensors}
        needed = {
            "float16": "fp16",
            "bfloat16": "bf16",
            "float8_e4m3fn": "fp8",
            "float8_e5m2": "fp8",
        }
        headers = [*sorted({needed[each] for each in types & needed.keys()}), "runtime"]
        lines = [
            "// What solution.cu must define. Tensors are contiguous, and 16-byte aligned.",
            "#pragma once\n",
            *(f"#include <cuda_{name}.h>" for name in headers),
            "\n#include <cstdint>\n\nnamespace task {",
            *(f"constexpr std::int64_t {c_name(name)} = {n};" for name, n in self.constants),
            *(f"// {name} is {text}." for name, text in self.formulas),
            *(
                f"using {c_name(t.name)}_type = {DTYPES[t.dtype][1]};"
                f"  // [{', '.join(t.shape or ())}]"
                for t in {each.name: each for each in tensors}.values()
            ),
            "}  // namespace task\n",
            'extern "C" void run(',
            ",\n".join(f"    {each}" for each in self._parameters()) + ");",
        ]
        return "\n".join(lines) + "\n"

    def binding(self) -> str:
        """A PyTorch extension's source, whose `call` takes the inputs and then the outputs."""
        arguments = [*self.inputs, *self.outputs]
        is_tensor = [e.shape is not None or n >= len(self.inputs) for n, e in enumerate(arguments)]
        taken, passed, prepared = [], [], []
        for number, each in enumerate(arguments):
            taken.append(f"{'torch::Tensor' if is_tensor[number] else scalar_type(each)} a{number}")
            pointer = f"static_cast<task::{c_name(each.name)}_type*>(a{number}.data_ptr())"
            passed.append(pointer if is_tensor[number] else f"a{number}")
            if is_tensor[number] and number < len(self.inputs):
                prepared.append(f"  a{number} = dense(a{number});\n")
        passed += [self._size_of(axis, arguments) for axis in self.variables]
        return (
            "#include <c10/cuda/CUDAStream.h>\n#include <torch/extension.h>\n\n"
            f'#include "{HEADER_FILE}"\n\n'
            "static torch::Tensor dense(const torch::Tensor& given) {\n"
            "  const torch::Tensor own = given.contiguous();\n"
            "  return reinterpret_cast<std::uintptr_t>(own.data_ptr()) % 16 ? own.clone() : own;\n"
            "}\n\n"
            f"void call({', '.join(taken)}) {{\n{''.join(prepared)}"
            f"  run({', '.join(passed)}, c10::cuda::getCurrentCUDAStream());\n}}\n"
        )

    def _parameters(self) -> list[str]:
        names: list[str] = []

        def declared(kind: str, name: str) -> str:
            name = c_name(name)
            while name in names:
                name += "_"
            names.append(name)
            return f"{kind} {name}"

        def pointer(each: Argument) -> str:
            return f"task::{c_name(each.name)}_type*"

        return [
            *(
                declared(scalar_type(e) if e.shape is None else f"const {pointer(e)}", e.name)
                for e in self.inputs
            ),
            *(declared(pointer(each), each.name) for each in self.outputs),
            *(declared("std::int64_t", axis) for axis in self.variables),
            "cudaStream_t stream",
        ]

    @staticmethod
    def _size_of(axis: str, arguments: Sequence[Argument]) -> str:
        for number, each in enumerate(arguments):
            if axis in (each.shape or ()):
                return f"a{number}.size({(each.shape or ()).index(axis)})"
        raise LookupError(axis)
