import json

import pytest

from autocuda.measure.formats import read_results
from autocuda.measure.results import Unreadable
from autocuda.project.layout import Metric
from support import FORMATS, Project, needs_shared

NVBENCH = Metric(format="nvbench")
TIMES = Metric(format="regex", pattern=r"n=(?P<state>\d+) time: (?P<value>\S+)$", unit="µs")


def nvbench(**states):
    def state(name, value):
        axes = [{"name": "T", "type": "string", "value": name}]
        summary = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": value}]}
        result = {"name": f"Device=0 T={name}", "device": 0, "axis_values": axes}
        if value == "skip":
            return result | {"summaries": None, "is_skipped": True, "skip_reason": "check failed"}
        return result | {"summaries": [summary] if value else [], "is_skipped": False}

    return json.dumps(
        {"benchmarks": [{"name": "b", "states": [state(*s) for s in states.items()]}]}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_regex_reads_output_as_programs_print_it(encoding):
    text = "n=1 time: \x1b[32m1,234.5\x1b[0m\r\nn=2 time: 3\nn=2 time: 900\nn=2 time: 4\n"
    assert read_results(text.encode(encoding), TIMES).values == pytest.approx(
        {"1": 1234.5e-6, "2": 4e-6}
    )


def test_regex_groups_are_axes():
    pattern = r"\((?P<value>[^)]+)\) GFLOPS\. size: \((?P<size>\d+)\)"
    metric = Metric(format="regex", pattern=pattern, unit="GFLOPS", better="higher")
    results = read_results(b"performance: ( 20476.3) GFLOPS. size: (4096).", metric)
    assert (results.values, results.axes) == (
        {"size=4096": 20476.3},
        {"size=4096": {"size": "4096"}},
    )


@pytest.mark.parametrize("value", ["0e-20", "-1", "nan", "inf", "fast", "1,5", "0,125"])
def test_a_bad_figure_is_never_a_result(value):
    with pytest.raises(Unreadable, match=value):
        read_results(f"n=1 time: {value}".encode(), TIMES)
    with pytest.raises(Unreadable, match=value):
        read_results(nvbench(F16=value).encode(), NVBENCH)


@pytest.mark.parametrize("text", ["", "text", "{}", "[]", '{"benchmarks": []}', nvbench(F16=None)])
def test_nothing_is_not_a_result(text):
    for metric in (TIMES, NVBENCH):
        with pytest.raises(Unreadable):
            read_results(text.encode(), metric)


@needs_shared
def test_real_nvbench_files():
    results = read_results((FORMATS / "nvbench/failed_check.json").read_bytes(), NVBENCH)
    assert list(results.values) == ["T=F16"]
    assert "Correctness check failed" in results.skipped["T=F32"]
    results = read_results((FORMATS / "nvbench/v1_ref.json").read_bytes(), NVBENCH)
    assert results.values["simple Device=0"] == 0.0010034715849794225


def test_an_nvbench_project_from_start_to_verdict(tmp_path):
    layout = "---\nschema: 1\nbenchmarks:\n- {name: nv, editable: [r.json], validate: 'true', "
    layout += "metric: nvbench, run: '[ ! -s r.json ] || cp r.json \"{out}\"'}\n---\n"
    files = {"project-layout.md": layout, "r.json": nvbench(F16="2", F32="2", F64="skip")}
    project = Project(tmp_path / "a project", files)
    assert "nv T=F64 is left out" in project.start("--axis", "T=F16")["baseline"]["notes"][0]
    for results, status, reason in [
        (nvbench(F16="1", F32="skip", F64="skip"), "validation_error", "T=F32: check failed"),
        ("", "runtime_error", "wrote no file"),
        (nvbench(F16="1", F32="2", F64="skip"), "improved", "faster"),
    ]:
        project.write({"r.json": results})
        trial = project.run("trial", "-m", "An idea")
        assert trial["status"] == status
        assert reason in trial["reason"]
