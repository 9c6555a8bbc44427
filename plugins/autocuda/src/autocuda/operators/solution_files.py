"""A solution in the forms that the tasks' own evaluators take."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from autocuda.binary.files.cubin import Cubin
from autocuda.core.errors import Refusal
from autocuda.languages import language_named, languages_in
from autocuda.operators import CUDA_SOLUTION, HEADER_FILE, PYTHON_SOLUTION
from autocuda.operators.facts import TaskFacts
from autocuda.operators.pack import NVCC_FLAGS, target_flag
from autocuda.operators.signature import Signature
from autocuda.operators.task import Task

_MODULE = '\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("call", &call); }\n'
_MODEL_IN_CUDA = """

from torch.utils.cpp_extension import load_inline as _load_inline

_extension = _load_inline(
    {name!r},
    cpp_sources={binding!r},
    cuda_sources={kernel!r},
    functions=["call"],
    extra_cuda_cflags={flags!r},
)


class ModelNew(Model):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._proven_mode = self.training

    def forward(self, *inputs):
        # The kernel was proven for one shape and mode, and has no backward pass.
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        forms = [(tuple(each.shape), each.dtype, each.is_cuda) for each in tensors]
        learns = torch.is_grad_enabled() and any(
            each.requires_grad for each in (*tensors, *self.parameters())
        )
        if forms != [{forms}][: len(forms)] or learns or self.training != self._proven_mode:
            return super().forward(*inputs)
        outputs = [{outputs}]
        _extension.call(*inputs, *self.state_dict().values(), *outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
"""
# flashinfer-bench gives a CUDA solution no way to name its target, so Python builds such a one.
_LOADER = """from pathlib import Path

from torch.utils.cpp_extension import load

_sources = [str(Path(__file__).with_name(name)) for name in {sources!r}]
_extension = load({name!r}, _sources, extra_cuda_cflags={flags!r})


def run(*arguments):
    _extension.call(*arguments)
"""
# PyTorch's builds take these away, and the referee's does not.
_RESTORED = ["HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS"]
# flashinfer-bench reads `language`, and SOL-ExecBench `languages`. Each ignores the other's key.
_IN_SOL_EXECBENCH = {"python": "pytorch", "triton": "triton", "cuda": "cuda_cpp"}


def solution_file(
    task: Task, facts: TaskFacts, files: Mapping[str, str], arch: str | None = None
) -> tuple[str, str]:
    """Its name and its text. `files` are the workspace's sources, which were judged on `arch`.

    The evaluators build for their own card's plain target. That stands wherever it gives the code
    that was judged, so that such a solution builds on any card.
    """
    target = arch if arch and CUDA_SOLUTION in files and _needs_own_target(files, arch) else None
    if not task.is_model:
        return "solution.json", _solution_json(task, facts.signature(task), files, target)
    if CUDA_SOLUTION not in files:
        return "model_new.py", files[PYTHON_SOLUTION]
    include, header = f'#include "{HEADER_FILE}"', files[HEADER_FILE].replace("#pragma once\n", "")
    outputs = ", ".join(
        f'torch.empty({each.size({})}, dtype=torch.{each.dtype}, device="cuda")'
        for each in facts.outputs
    )
    return "model_new.py", f"import torch\n{task.reference.rstrip()}\n" + _MODEL_IN_CUDA.format(
        name=_extension_name(task),
        binding=facts.signature(task).binding().replace(include, header),
        kernel=files[CUDA_SOLUTION].replace(include, header),
        flags=_flags(target),
        outputs=outputs,
        forms=", ".join(
            f"({each.size({})}, torch.{each.dtype}, True)"
            for each in facts.inputs
            if each.shape is not None
        ),
    )


def _needs_own_target(files: Mapping[str, str], arch: str) -> bool:
    """False only if nvcc shows that the plain target, such as sm_90 for sm_90a, gives its code."""
    if arch.isdigit():
        return False
    with tempfile.TemporaryDirectory(prefix="autocuda-") as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8", errors="replace")

        def code(target: str) -> list[bytes]:
            command = [
                "nvcc",
                *NVCC_FLAGS,
                target_flag(target),
                "-cubin",
                CUDA_SOLUTION,
                "-o",
                target,
            ]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            return sorted(k.code for k in Cubin(Path(folder, target).read_bytes(), "").kernels())

        try:
            return code(arch.rstrip("a")) != code(arch)
        except (OSError, subprocess.CalledProcessError):
            return True


def _extension_name(task: Task) -> str:
    return "solution_" + re.sub(r"\W", "_", task.name, flags=re.ASCII)


def _flags(target: str | None) -> list[str]:
    """Given a target, neither PyTorch nor SOL-ExecBench adds its own."""
    flags = ["-O3", *(f"-U__CUDA_NO_{each}__" for each in _RESTORED)]
    return [*flags, target_flag(target)] if target else flags


def _solution_json(
    task: Task, signature: Signature, files: Mapping[str, str], target: str | None
) -> str:
    if CUDA_SOLUTION in files:
        try:
            binding = signature.binding() + _MODULE
        except LookupError as axis:
            raise Refusal(
                f"No tensor's shape shows the axis {axis}, so the evaluator could not pass it. "
                "Export the patches instead."
            ) from None
        restoring = "".join(f"#undef __CUDA_NO_{each}__\n" for each in _RESTORED)
        sources = {
            CUDA_SOLUTION: restoring + files[CUDA_SOLUTION],  # flashinfer-bench takes no flags
            HEADER_FILE: files[HEADER_FILE],
            "main.cpp": binding,
        }
        language, spec = "cuda", {"entry_point": "main.cpp::call", "binding": "torch"}
        flags = _flags(target)
        rest = {"destination_passing_style": True, "compile_options": {"cuda_cflags": flags}}
        if target and task.is_flashinfer:
            sources[PYTHON_SOLUTION] = _LOADER.format(
                name=_extension_name(task), sources=[CUDA_SOLUTION, "main.cpp"], flags=flags
            )
            language, spec = "python", {"entry_point": f"{PYTHON_SOLUTION}::run"}
    else:
        sources = {name: text for name, text in files.items() if name.endswith(".py")}
        in_triton = any(re.search(r"^\s*(import|from) triton", t, re.M) for t in sources.values())
        language = "triton" if in_triton else "python"
        spec = {"entry_point": f"{PYTHON_SOLUTION}::run"}
        rest = {"destination_passing_style": False}
    used = (language_named(name) for text in sources.values() for name in languages_in(text))
    needed = sorted({package for each in used for package in each.requires})
    named = {"language": language, "languages": [_IN_SOL_EXECBENCH[language]]}
    solution = {
        "name": f"{task.name}_autocuda",
        "definition": task.name,
        "author": "autocuda",
        "spec": {**named, **spec, "target_hardware": ["LOCAL"], "dependencies": needed, **rest},
        "sources": [{"path": name, "content": text} for name, text in sources.items()],
    }
    return json.dumps(solution, indent=2) + "\n"
