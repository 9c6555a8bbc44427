"""A state's work, and its share of the roofline."""

import json

import pytest

from autocuda.benches.formats import read_results
from autocuda.benches.work import with_work
from autocuda.core.errors import Refusal
from autocuda.gpu.roofline import roofline
from autocuda.operators.facts import TaskFacts
from autocuda.operators.reading import read_task
from autocuda.project.layout import parse_layout
from autocuda.project.metric import Metric
from autocuda.records.samples import BenchmarkInfo
from benches.paired_project import paired_project
from operators.tasks import DEFINITION, write_folder
from support import LAYOUT

CEILINGS = {"bandwidth": 1e12, "fp32": 1e13, "tensor_f16": 1e14}


def layout_with(work):
    return LAYOUT.replace("    timeout", f"    work: {work}\n    timeout")


def surveyed(work, unit="s", **known):
    [benchmark] = parse_layout(layout_with(work).encode()).benchmarks
    axes = {"T{ct}": "F16", "block size": "128", "n": "1000"}
    return with_work(BenchmarkInfo({"s": axes}, unit, **known), benchmark.work)


@pytest.mark.parametrize(
    ("work", "unit", "value", "share", "binds"),
    [
        ("{bytes: n**3 * sizeof(T)}", "s", 0.004, 0.5, "bandwidth"),
        ("{bytes: 1e9, flops: 20 * n**3}", "s", 0.004, 0.5, "fp32"),
        ("{bytes: 1e9, flops: 20 * n**3, pipe: tensor_f16}", "s", 0.004, 0.25, "bandwidth"),
        ("{bytes: 1_000_000 * block_size}", "s", 0.001, 0.128, "bandwidth"),
        ("[]", "GB/s", 250, 0.25, "bandwidth"),
        ("[]", "GFLOPS", 2500, 0.25, "fp32"),
        ("{pipe: tensor_f16}", "TFLOP/s", 25, 0.25, "tensor_f16"),
        ("{bytes: 4, flops: 2}", "GFLOPS", 250, 0.5, "bandwidth"),
        (
            "[{flops: 1e11}, {when: T == 'F16', pipe: tensor_f16}, {when: n < 5, pipe: fp64}]",
            *("s", 0.004, 0.25, "tensor_f16"),
        ),
    ],
)
def test_the_resource_that_needs_the_most_time_binds(work, unit, value, share, binds):
    found = roofline(surveyed(work, unit), "s", value, CEILINGS)
    assert found == {"of_roofline": pytest.approx(share), "binds": binds}


@pytest.mark.parametrize(
    ("tensor_cores", "share"),
    [
        ({"tensor_f16": 2e14, "tensor_tf32": 1.2e14}, 0.125),
        ({"tensor_f16": 2e13, "tensor_tf32": 1e13}, 0.5),
        ({"tensor_f16": 8e13}, 0.5),
        ({}, None),
    ],
    ids=["fast TF32", "slow TF32", "no TF32", "not measured"],
)
def test_f32_products_have_the_ceiling_of_the_faster_way(tensor_cores, share):
    info = surveyed("{flops: 5e12, pipe: tensor_tf32x3}")
    found = roofline(info, "s", 1, {"bandwidth": 1e12, "fp32": 1e13, **tensor_cores})
    assert found.get("of_roofline") == share


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("{flops: 65e12}", (1, "fp32")),
        ("{flops: 130e12}", (0.8125, "tensor_tf32x3")),
        ("{flops: 240e12}", (0.5, "tensor_tf32")),
        ("{flops: 720e12, pipe: tensor_tf32x3}", (0.8, "tensor_f16")),
        ("{flops: 1500e12, bytes: 1e9, pipe: tensor_f16}", ()),
        ("{flops: 1e12, bytes: 6e12}", ()),
    ],
)
def test_work_that_outruns_its_unit_is_held_against_a_faster_one_or_none(work, expected):
    hopper = {"bandwidth": 3e12, "fp32": 65e12, "tensor_tf32": 480e12, "tensor_f16": 900e12}
    assert tuple(roofline(surveyed(work), "s", 1, hopper).values()) == expected


def test_the_ratio_to_the_yardstick_does_not_follow_the_machines_speed(tmp_path, monkeypatch):
    own = paired_project(tmp_path, monkeypatch)
    slowed = 'reply = {k: v * float(os.environ["LOAD"]) if k == "seconds" else v for k, v in reply.items()}'  # noqa: E501
    answer = "    print(json.dumps(reply)"
    own.commit({"server.py": own.read("server.py").replace(answer, f"    {slowed}\n{answer}")})
    monkeypatch.setenv("LOAD", "37")
    own.start()
    monkeypatch.setenv("LOAD", "1")
    own.write({"kernel.json": '{"seconds": [4, 2.0]}'})
    assert "0.25x" in own.text("trial", "-m", "No change")
    state = own.run("log")[-1]["states"]["own T=F16"]
    assert (state["of_limit"], state["yardstick"]) == pytest.approx((0.25, 1))


@pytest.mark.parametrize(
    ("work", "unit"), [("[]", "s"), ("{bytes: 8}", "items/s"), ("{flops: 1, pipe: fp64}", "s")]
)
def test_nothing_is_guessed(work, unit):
    assert roofline(surveyed(work, unit), "s", 1, CEILINGS) == {}


def test_the_layout_comes_before_what_the_benchmark_reports():
    info = surveyed("{bytes: 3}", bytes_moved={"s": 1}, flops={"s": 2})
    assert (info.bytes_moved, info.flops) == ({"s": 3}, {"s": 2})


@pytest.mark.parametrize(
    ("work", "said"),
    [
        ("{bytes: 4n}", "line 9.*no formula"),
        ("{byte: 4}", "bytes"),
        ("{pipe: tensor}", "choose from fp64"),
        ("{when: n > 1}", "add bytes, flops or pipe"),
        ("{bytes: 4 * m}", "the known names are T, block_size, n"),
        ("{bytes: n - 1000}", "not a number above zero"),
        ("{flops: T}", "not a number above zero"),
        ("{bytes: 2 * sizeof(n)}", "has no value"),
    ],
)
def test_bad_work_is_refused_with_the_cause(work, said):
    with pytest.raises(Refusal, match=said):
        surveyed(work)


@pytest.mark.parametrize(("count", "pipes"), [("FLOPs", {}), ("fp64 FLOPs", {"N=1": "fp64"})])
def test_nvbench_gives_flops_as_a_count_of_elements(count, pipes):
    figures = {"nv/cold/time/gpu/mean": "0.5", f"nv/element_count/{count}": "64"}
    figures["nv/element_count/flopped"] = "7"
    summaries = [{"tag": t, "data": [{"name": "value", "value": v}]} for t, v in figures.items()]
    state = {"name": "N=1", "axis_values": [], "summaries": summaries}
    text = json.dumps({"benchmarks": [{"name": "b", "states": [state]}]})
    results = read_results(text.encode(), Metric(format="nvbench"))
    assert (results.flops, results.pipes) == ({"N=1": 64}, pipes)


def test_every_verdict_shows_it(toy, card):
    toy.write({"project-layout.md": layout_with("{bytes: 2e9 * state}")})
    baseline = toy.start()["baseline"]["states"]
    assert [state["of_roofline"] for state in baseline.values()] == pytest.approx([0.25, 0.05])
    state = toy.trial("small=5")["states"]["toy 1"]
    assert (state["of_roofline"], state["binds"]) == (pytest.approx(0.5), "bandwidth")
    assert "50%  bandwidth" in toy.git("log", "-1", "--format=%B")
    assert "50%  bandwidth" in toy.text("finish")
    toy.run("report", "--markdown", "r.md", "--html", "r.html")
    assert "| 50% | bandwidth |" in toy.read("r.md") and "Of roofline" in toy.read("r.html")
    assert card.read("contexts") == "x"


def test_a_campaign_goes_on_without_ceilings_and_resume_finds_them(toy, card):
    toy.write({"project-layout.md": layout_with("{flops: 1e6}")})
    card.write({"full": ""})
    baseline = toy.start()["baseline"]
    assert "of_roofline" not in baseline["states"]["toy 1"]
    assert "there is no roofline" in baseline["notes"][0]
    (card.root / "full").unlink()
    toy.run("resume", "t")
    assert toy.trial("small=20")["states"]["toy 1"]["binds"] == "fp32"


def test_a_baseline_beyond_its_pipe_gets_advice(toy, card):
    toy.write({"project-layout.md": layout_with("{flops: 1e12}")})
    [note] = toy.start("--dry-run")["baseline"]["notes"]
    assert note.startswith("toy 1 outruns the GPU's fp32 ceiling")


def test_a_card_is_not_measured_where_no_work_is_known(toy, card):
    toy.start("--dry-run")
    assert not (card.root / "contexts").exists()


@pytest.mark.parametrize(
    ("work", "said"),
    [('"bytes": 8e11', None), ('"bytes": -1', "above zero"), ('"flops": 1, "pipe": 7', "pipe of")],
)
def test_a_paired_server_states_its_work(tmp_path, monkeypatch, card, work, said):
    own = paired_project(tmp_path, monkeypatch)
    own.commit({"server.py": own.read("server.py").replace('"F16"}}', f'"F16"}}, {work}}}')})
    if said:
        assert said in own.refusal("start")
    else:
        states = own.start()["baseline"]["states"].values()
        assert [state.get("of_roofline") for state in states] == [pytest.approx(0.25), None]


@pytest.mark.parametrize(
    ("dtype", "precision", "pipe"),
    [
        ("float32", None, "tensor_tf32x3"),
        ("float32", "tf32", "tensor_tf32"),
        ("float32", "bfloat16", "tensor_f16"),
        ("bfloat16", "tf32", "tensor_f16"),
    ],
)
def test_an_operators_pipe_is_the_fastest_that_its_precision_allows(
    tmp_path, dtype, precision, pipe
):
    typed = {
        key: {name: each | {"dtype": dtype} for name, each in DEFINITION[key].items()}
        for key in ("inputs", "outputs")
    }
    typed["inputs"]["eps"] = DEFINITION["inputs"]["eps"]
    task = read_task(write_folder(tmp_path, DEFINITION | typed))
    assert {state["pipe"] for state in TaskFacts({}).states(task, precision)} == {pipe}
