"""Tasks as files, with no PyTorch."""

import copy
import json
import subprocess

import pytest

from autocuda.core.errors import Refusal
from autocuda.operators.facts import TaskFacts
from autocuda.operators.reading import read_task
from autocuda.operators.signature import Signature
from autocuda.operators.solution_files import solution_file
from autocuda.operators.task import Argument, Tolerance
from autocuda.project.formula import FormulaError
from operators.tasks import DEFINITION, MODEL, WORKLOADS, write_folder
from support import needs_nvcc


def changed(original, path, value):
    root = holder = copy.deepcopy(original)
    *keys, last = path.split(".")
    for key in keys:
        holder = holder.setdefault(key, {})
    holder[last] = value
    return root


def test_axes_tolerances_and_states(tmp_path):
    loose = {"max_atol": 0.5, "required_match_ratio": 0.1, "max_error_cap": None}
    task = read_task(
        write_folder(tmp_path, workloads=[*WORKLOADS, WORKLOADS[0] | {"tolerance": loose}])
    )
    assert task.resolved({"rows": 3}) == {"half": 32, "rows": 3, "width": 64}
    assert task.bytes({"rows": 3}) == 4 * 64 * 7
    assert task.states() == [{"rows": 8, "workload": 1}, {"rows": 256}, {"rows": 8, "workload": 3}]
    assert task.workloads[2].tolerance == Tolerance(max_atol=0.5)
    assert "required_match_ratio is misspelt" in task.notes[0]


@pytest.mark.parametrize(
    ("path", "value", "why"),
    [
        (
            "axes.width.expression",
            "__import__('os').system('touch ran')",
            "not allowed in a formula",
        ),
        ("axes.width.expression", "later * 2", "later is no axis"),
        ("axes.rows.type", "variable", "'variable' is none of const, var, expr"),
        ("axes.half.value", "32", "it must be a whole number"),
        ("inputs.x.shape", ["rows", "cols"], "cols is no axis"),
        ("outputs.y.dtype", "float", "'float' is none of"),
        ("reference", "def run(x):\n    return x", "takes 1 arguments, and there are 3"),
        ("reference", "def run(:", "it is no Python"),
        ("custom_inputs_entrypoint", "make", "defines no function make"),
        ("name", None, "it is missing"),
        ("name", " ", "it is empty"),
    ],
)
def test_a_mistake_in_the_definition_has_its_line_and_field(tmp_path, path, value, why):
    write_folder(tmp_path, changed(DEFINITION, path, value))
    lines = (tmp_path / "definition.json").read_text().split("\n")
    start = f'"{path.rpartition(".")[2]}": {"[" if type(value) is list else json.dumps(value)}'
    line = next(number for number, text in enumerate(lines, 1) if start in text)
    with pytest.raises(Refusal) as raised:
        read_task(tmp_path)
    assert f"definition.json, line {line}, {path}: " in str(raised.value)
    assert why in str(raised.value)


@pytest.mark.parametrize(
    ("path", "value", "why"),
    [
        ("axes.rows", -1, "it must be 0 or more"),
        ("axes.rows", None, "it is missing"),
        ("axes.cols", 4, "there is no such axis"),
        ("axes.half", 16, "the definition makes it 32"),
        ("inputs.x.type", "scalar", "the definition gives this input a shape"),
        ("inputs.eps.value", "small", "it must be a number"),
        ("inputs.z", {"type": "random"}, "there is no such input"),
        ("inputs.x.type", "custom", "the definition has no custom_inputs_entrypoint"),
        ("tolerance.required_matched_ratio", 2, "it must be a number from 0 to 1"),
        ("tolerance.max_atol", float("nan"), "it must be a number from 0 up"),
    ],
)
def test_a_mistake_in_a_workload_has_its_line_and_field(tmp_path, path, value, why):
    write_folder(tmp_path, workloads=[WORKLOADS[0], changed(WORKLOADS[1], path, value)])
    with pytest.raises(Refusal, match=f"workload.jsonl, line 2, {path}: {why}"):
        read_task(tmp_path)


def test_other_mistakes(tmp_path):
    def why(name, text, place=tmp_path):
        write_folder(tmp_path)
        (tmp_path / name).write_text(text)
        with pytest.raises(Refusal) as raised:
            read_task(place)
        return str(raised.value)

    def axis(expression):
        return json.dumps(changed(DEFINITION, "axes.width.expression", expression))

    stored = {"type": "safetensors", "path": "../x.safetensors", "tensor_key": "x"}
    assert "line 3: this is no JSON" in why("workload.jsonl", json.dumps(WORKLOADS[0]) + "\n\n{,}")
    assert "has 0 workloads" in why("workload.jsonl", "\n")
    assert "neither in the task's folder" in why(
        "workload.jsonl", json.dumps(changed(WORKLOADS[0], "inputs.x", stored))
    )
    assert "which is no size" in why("definition.json", axis("rows / 3"))
    assert "has no value" in why("definition.json", axis("9 ** 9 ** 9 ** 9"))
    assert "line 2: this is no Python" in why("m.py", "\nclass:", tmp_path / "m.py")
    assert "does not define get_inputs" in why("m.py", "class Model: ...", tmp_path / "m.py")


@needs_nvcc
def test_the_header_holds_a_cuda_solution_to_the_tasks_signature(tmp_path):
    task = read_task(write_folder(tmp_path))
    header = Signature.of(task).header()
    (tmp_path / "task.h").write_text(header)
    source = """#include "task.h"
        static_assert(task::half == 32);
        extern "C" void run(const float*, const float*, double, float*, long, cudaStream_t) {}"""
    for text, code in ((source, 0), (source.replace("double", "float"), 1)):
        (tmp_path / "solution.cu").write_text(text)
        command = ["nvcc", "-x", "c++", "-Xcompiler", "-fsyntax-only", "-c", "solution.cu"]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == code

    name, text = solution_file(task, TaskFacts({}), {"solution.cu": source, "task.h": header})
    solution = json.loads(text)
    assert (name, solution["spec"]["languages"]) == ("solution.json", ["cuda_cpp"])
    assert "a0.size(0), c10::cuda::getCurrentCUDAStream()" in solution["sources"][2]["content"]


def test_a_cuda_solution_of_a_model_is_exported_as_python(tmp_path):
    (tmp_path / "m.py").write_text(MODEL)
    task, row = read_task(tmp_path / "m.py"), Argument("x", ("2", "50000"), "float32")
    facts = TaskFacts(
        {}, [row, Argument("layer.0.gain", ("50000",), "float32")], [row._replace(name="out")]
    )
    files = {
        "solution.cu": '#include "task.h"\n// """ \\',
        "task.h": facts.signature(task).header(),
    }
    _, text = solution_file(task, facts, files)
    compile(text, "model_new.py", "exec")
    assert "const task::layer_0_gain_type* layer_0_gain" in text and "class ModelNew(Model)" in text


def test_inputs_out_of_the_references_order_are_refused(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "definition.json").write_text(json.dumps(DEFINITION, sort_keys=True))
    with pytest.raises(Refusal, match=r"inputs: they must be in the order .*: x, norm_weight, eps"):
        read_task(tmp_path)


def test_a_sampling_task_is_refused(tmp_path):
    with pytest.raises(Refusal, match="whose answers are random"):
        read_task(write_folder(tmp_path, DEFINITION | {"op_type": "sampling"}))


def test_a_tolerance_may_be_spelt_as_pytorchs_and_an_unknown_key_gets_a_note(tmp_path):
    given = {"atol": 1e-6, "rtol": 1e-5, "allow_negative_inf": True, "ulps": 2}
    task = read_task(write_folder(tmp_path, workloads=[WORKLOADS[0] | {"tolerance": given}]))
    assert task.workloads[0].tolerance == Tolerance(1e-6, 1e-5)
    assert task.notes == ["tolerance.ulps is unknown, and is ignored"]
    both = WORKLOADS[0] | {"tolerance": given | {"max_atol": 1}}
    with pytest.raises(Refusal, match=r"tolerance\.atol: it differs from max_atol"):
        read_task(write_folder(tmp_path, workloads=[both]))


def test_only_constraints_on_the_axes_that_the_workloads_keep_rule_sizes_out(tmp_path):
    stated = ["rows % 4 == 0", "rows > 100", "rows == x[-1].item()", "eps > 0", "x is sorted."]
    task = read_task(write_folder(tmp_path, DEFINITION | {"constraints": stated}))
    assert task.bytes({"rows": 12})
    with pytest.raises(FormulaError, match="rows % 4 == 0"):
        task.bytes({"rows": 13})


def stored(key="w", width=64):
    header = json.dumps({key: {"dtype": "F32", "shape": [width], "data_offsets": [0, 4 * width]}})
    return len(header).to_bytes(8, "little") + header.encode() + bytes(4 * width)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", r"\.path: .* is a Git LFS pointer"),
        (b"", r"\.path: .* is cut short"),
        (stored()[:-1], r"\.path: .* is cut short"),
        (stored(key="v"), r"\.tensor_key: w.safetensors holds only v"),
        (stored(width=8), r": its shape is \[8\] in w.safetensors, and \[64\] here"),
    ],
    ids=["pointer", "empty", "short", "key", "shape"],
)
def test_a_mistake_in_a_data_file_has_its_line_and_field(tmp_path, data, why):
    way = {"type": "safetensors", "path": "w.safetensors", "tensor_key": "w"}
    write_folder(tmp_path, workloads=[changed(WORKLOADS[0], "inputs.norm_weight", way)])
    (tmp_path / "w.safetensors").write_bytes(data)
    with pytest.raises(Refusal, match=f"line 1, inputs.norm_weight{why}"):
        read_task(tmp_path)


@pytest.mark.parametrize(
    ("files", "language", "languages"),
    [
        ({"solution.py": "import torch"}, "python", ["pytorch"]),
        ({"solution.py": "import triton"}, "triton", ["triton"]),
        ({"solution.cu": "//", "task.h": "//"}, "cuda", ["cuda_cpp"]),
    ],
)
def test_a_solution_names_its_language_for_both_evaluators(tmp_path, files, language, languages):
    _, text = solution_file(read_task(write_folder(tmp_path)), TaskFacts({}), files)
    spec = json.loads(text)["spec"]
    assert (spec["language"], spec["languages"]) == (language, languages)
