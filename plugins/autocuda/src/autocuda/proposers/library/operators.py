"""The solution that brings an entry into an operator's workspace: its kernel, behind an adapter."""

from __future__ import annotations

import re
from pathlib import Path
from symtable import symtable
from tempfile import TemporaryDirectory

from autocuda.operators import PYTHON_SOLUTION
from autocuda.operators.builtin import OPERATORS, reference_of, write_task
from autocuda.operators.reading import read_task
from autocuda.operators.suite import KERNELS
from autocuda.operators.task import Task
from autocuda.operators.workspace import without_input_makers
from autocuda.proposers.library.entry import Function, OperatorEntry
from autocuda.records.ledger import Record

_ADAPTER = """\
def {takes}({parameters}):
    return {function.takes}


def {launch}({parameters}):
    return {call}
"""
_FUNCTION = """\
def run({inputs}):
    if {conditions}:
        return {launch}({bound})
    return {reference}({inputs})
"""
# The kernel has no backward pass, and knows nothing of arguments that the task leaves out.
_MODEL = """\
class ModelNew(Model):
    def forward(self, {inputs}, *{others}, **{options}):
        if not ({others} or {options} or torch.is_grad_enabled()) and {conditions}:
            return {launch}({bound})
        return super().forward({inputs}, *{others}, **{options})
"""
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)


def kernel_of(entry: OperatorEntry) -> Path:
    return next((KERNELS / entry.operator).glob("best.*"))


def is_built_in(task: Task, name: str) -> bool:
    """Whether it is that operator's own task, which its kernel takes as it is."""
    with TemporaryDirectory(prefix="autocuda-") as folder:
        own = read_task(write_task(name, Path(folder)))
    return (task.reference, task.axes, task.inputs) == (own.reference, own.axes, own.inputs)


def function_of(entry: OperatorEntry) -> Function:
    shapes = OPERATORS[entry.operator].shapes
    return Function(
        reference=reference_of(entry.operator),
        parameters={name: isinstance(shape, str) for name, shape in shapes.items() if name != "y"},
        takes=entry.takes,
        call=entry.call,
    )


def function_like(task: Task) -> Function:
    """A user's kernel was proven only in its task's types, and at its constant sizes."""
    terms, seen = [], dict[str, str]()
    for each in (each for each in task.inputs if each.shape is not None):
        dtype = f"{each.name}.dtype == torch.{each.dtype}"
        terms += [f"{each.name}.dim() == {len(each.shape or ())}", dtype]
        for place, axis in enumerate(each.shape or ()):
            size, fixed = f"{each.name}.shape[{place}]", task.axes.get(axis, axis)
            same = fixed if isinstance(fixed, int | str) else seen.setdefault(axis, size)
            terms += [] if same == size else [f"{size} == {same}"]
    parameters = {each.name: each.shape is not None for each in task.inputs}
    return Function(
        reference=task.reference,
        parameters=parameters,
        takes=" and ".join(terms) or "True",
        call=f"run({', '.join(parameters)})",
    )


def adapted(task: Task, kernel: str, function: Function, match: Record) -> str:
    """One file, as a task's own evaluator takes it. Calls beyond the kernel run the reference."""
    reference = without_input_makers(task.reference) if task.is_model else task.reference
    taken = set(re.findall(r"\w+", reference + kernel))

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    names = {name: unused(name) for name in ("takes", "launch", "reference", "others", "options")}
    clashing = _defined(kernel) & {*_defined(reference, imports_too=True), *match["inputs"], "run"}
    renamed = {name: unused(f"{name}_kernel") for name in clashing}
    bound = ", ".join(match["binding"].values())
    conditions = [f"{name} == {value}" for name, value in match["fixed"].items()]
    values = names | {
        "function": function,
        "call": _renamed(function.call, renamed),
        "parameters": ", ".join(function.parameters),
        "inputs": ", ".join(match["inputs"]),
        "bound": bound,
        "conditions": " and ".join([*conditions, f"{names['takes']}({bound})"]),
    }
    parts = [
        "".join(_FUTURE.findall(kernel + reference)),
        _renamed(kernel, renamed),
        "" if re.search(r"^import torch$", kernel + reference, re.M) else "import torch",
        reference if task.is_model else _renamed(reference, {"run": names["reference"]}),
        _ADAPTER.format_map(values),
        (_MODEL if task.is_model else _FUNCTION).format_map(values),
    ]
    texts = (_FUTURE.sub("", part) if place else part for place, part in enumerate(parts))
    return "\n\n\n".join(filter(None, map(str.strip, texts))) + "\n"


def _defined(code: str, imports_too: bool = False) -> set[str]:
    names = symtable(code, PYTHON_SOLUTION, "exec").get_symbols()
    return {e.get_name() for e in names if e.is_assigned() or (imports_too and e.is_imported())}


def _renamed(code: str, names: dict[str, str]) -> str:
    """Comments and strings stay, and so does an attribute of the same name."""
    token = r"""(?s)#[^\n]*|("{3}|'{3}|"|')(?:\\.|.)*?\1|\.?\w+"""
    return re.sub(token, lambda found: names.get(found[0], found[0]), code)
