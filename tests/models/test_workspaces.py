"""Models through `new`, `hotspots`, `capture`, trials, `finish` and `export`, to a package."""

import json
import os
import subprocess
import sysconfig
import venv
from importlib.util import find_spec

import pytest

from models import solutions as parts
from models.solutions import WORKLOADS, made, needs_transformers, slowed, solution
from operators.tasks import needs_torch
from support import Project

pytestmark = needs_torch

USING = """
import copy, importlib.util, runpy, sys, warnings
import torch, quick

assert not importlib.util.find_spec("autocuda")
warnings.simplefilter("error", quick.OriginalCodeWarning)
sys.path.insert(0, sys.argv[1])
workload = runpy.run_path(sys.argv[1] + "/workload.py")
model, example = workload["build"](), workload["examples"]()[0]
original, names = copy.deepcopy(model), list(model.state_dict())
assert quick.apply(model) is model and list(model.state_dict()) == names
"""


def judged(project, *texts, options=()):
    project.write({"solution.py": solution(*texts)})
    return project.run("trial", "-m", "An idea", *options)


def through_a_campaign(project, module, wrong, right):
    project.start()
    hotspots = project.run("hotspots")["hotspots"]
    assert sum(each["share"] for each in hotspots) == pytest.approx(1)
    [found] = [each for each in hotspots if each["name"] == module]
    assert found["kind"] == "module" and found["shapes"] and 0 < found["gain"] < found["seconds"]
    assert project.run("capture", module)["states"]
    refused = judged(project, right, wrong)
    assert refused["status"] == "validation_error"
    kept = judged(project, right, options=["--capture", module])
    assert kept["status"] == "improved" and "on the capture of" in kept["notes"][0]
    assert all(len(each["peak_bytes"]) == 2 for each in kept["states"].values())
    assert project.run("finish")["ok"]
    return hotspots


def use_the_package(project, tmp_path, script, *options):
    """In an environment that has PyTorch and pip, and no autocuda."""
    project.run("export", tmp_path / "out", "--package", "quick", *options)
    venv.create(home := tmp_path / "clean")
    [packages] = home.glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(sysconfig.get_paths()["purelib"])
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def python(*words):
        done = subprocess.run(
            [home / "bin/python", *words], cwd=home, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", tmp_path / "out")
    python("-c", USING + script, project.root / "task")
    return python("-m", "quick")


def test_a_convolutional_model(tmp_path):
    project = slowed(made(tmp_path, WORKLOADS / "images.py"), "Swish")
    hotspots = through_a_campaign(project, "*.2", parts.FOLDED_NORM, parts.SILU)
    assert any(str(each["source"]).startswith("task/workload.py:") for each in hotspots)
    script = """
with torch.no_grad():
    torch.testing.assert_close(model(**example), original(**example))
    assert quick.EVIDENCE["traces"] and quick.EVIDENCE["operators"] == ["forward"]
    graphs = []
    compiled = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    torch.testing.assert_close(compiled(**example), original(**example))
    assert "silu" in graphs[0].code
"""
    assert "passed" in use_the_package(project, tmp_path, script)
    assert "or --force" in project.refusal("export", tmp_path / "out", "--package", "quick")
    assert "would hide" in project.refusal("export", tmp_path / "new", "--package", "torch")


def test_a_language_model_that_trains(tmp_path):
    project = slowed(made(tmp_path, WORKLOADS / "training.py"), "Norm")
    assert "class Gpt" in project.read("task/small_gpt.py")
    hotspots = through_a_campaign(project, "blocks.*.first", parts.LOST_GRADIENT, parts.FUSED_NORM)
    assert {"blocks.*.first (backward)", "the optimiser"} <= {each["name"] for each in hotspots}
    script = """
losses = [workload["step"](model, **example) for _ in range(5)]
assert losses[-1] < 0.9 * losses[0]
"""
    assert "passed" in use_the_package(project, tmp_path, script)


def tiny_llama(tmp_path, new_tokens):
    config = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 64, "vocab_size": 99}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 64}
    Project(tmp_path).write({"tiny/config.json": json.dumps(config)})
    options = "--random-weights", "--batch", "2", "--length", "8", "--new-tokens", new_tokens
    return made(tmp_path, "hf:tiny", *options)


@needs_transformers
def test_the_library_alone_makes_a_package_for_a_language_model(tmp_path):
    run = (project := tiny_llama(tmp_path, "16")).run("run", "--agent", "none")
    [first], [last] = (
        each["states"].values() for each in (project.run("show", "0"), run["finish"])
    )
    assert "yardstick" not in first and last["yardstick"]
    assert run["kept"] and run["finish"]["ok"] and "library.decode" in project.read("solution.py")
    waiting = [each.read_bytes() for each in project.root.glob("experiments/*/.slots/*/*.next")]
    assert not any(b"library.decode" in each for each in waiting)  # which would have delayed finish
    stale = tmp_path / "out/quick/solution/library/decode/old.py"
    Project(tmp_path).write({stale: "", "out/quick/evidence.json": "{}"})
    script = """
step = workload["step"]
assert torch.equal(step(model, **example), step(original, **example))
"""
    assert "passed" in use_the_package(project, tmp_path, script, "--force") and not stale.exists()


@needs_transformers
def test_a_language_model_that_generates(tmp_path):
    project = slowed(tiny_llama(tmp_path, "3"), "Norm")
    skipped = "model.model.layers[1].mlp.forward = torch.zeros_like\n"
    through_a_campaign(project, "model.layers.*.input_layernorm", skipped, parts.FUSED_NORM)
    script = """
step = workload["step"]
assert torch.equal(step(model, **example), step(original, **example))
model.save_pretrained("saved")
assert torch.equal(step(type(model).from_pretrained("saved"), **example), step(model, **example))
"""
    assert "passed" in use_the_package(project, tmp_path, script)


@needs_transformers
@pytest.mark.skipif(bool(find_spec("timm")), reason="needs timm to be missing")
def test_a_missing_library_is_named(tmp_path):
    (project := Project(tmp_path)).write({"net/config.json": '{"model_type": "timm_wrapper"}'})
    assert "it needs timm, which `" in project.refusal("new", "work", "--from", "hf:net")


PRETRAINED = "distilbert/distilgpt2"
FUSED_GELU = """
for m in each(model, "Activation"):
    m.forward = lambda x: F.gelu(x, approximate="tanh")
"""


@needs_transformers
def test_real_weights_give_the_same_text(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.snapshot_download(PRETRAINED, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"needs {PRETRAINED} from the Hugging Face hub: {type(error).__name__}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # or each load of the model would ask the hub again
    project = made(tmp_path, f"hf:{PRETRAINED}", "--length", "4", "--new-tokens", "2")
    assert int(project.git("count-objects").split()[2]) < 100  # kilobytes, so no weights
    # The other tests have these families, which are slow on real weights.
    without = "declare: {without: [sequences, values, weights, arguments, stopping]}\n    timeout:"
    layout = project.read("project-layout.md").replace("timeout:", without)
    slowed(project, "Activation", 0.03).commit({"project-layout.md": layout})
    skipped = "model.transformer.h[3].mlp.forward = torch.zeros_like\n"
    through_a_campaign(project, "transformer.h.*.mlp.act", skipped, FUSED_GELU)
    script = f"""
import transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{PRETRAINED}")
prompt = tokenizer("The capital of France is Paris, and the capital of", return_tensors="pt")
prompt = prompt.to(model.device)
options = {{"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}}
texts = [tokenizer.decode(m.generate(**prompt, **options)[0]) for m in (model, original)]
assert texts[0] == texts[1] and len(texts[0].split()) > 11, texts
with warnings.catch_warnings(record=True) as heard:
    warnings.simplefilter("always")
    model.generate(**prompt, max_new_tokens=2, min_new_tokens=2, do_sample=True)
assert any("do_sample is True" in str(each.message) for each in heard)
"""
    assert "passed" in use_the_package(project, tmp_path, script)


def test_a_workload_brings_its_modules_and_keeps_its_weights_out_of_git(tmp_path):
    workload = (
        "import layers\nWEIGHTS = 'data/my weights.pt'\ndef build(): ...\ndef examples(): ..."
    )
    files = {
        "net.py": workload,
        "layers/__init__.py": "",
        "other.py": "",
        "data/my weights.pt": "w",
    }
    Project(tmp_path).write(files)
    assert "must return a Module" in Project(tmp_path).refusal("new", "work", "--from", "net.py")
    assert not (tmp_path / "work").exists()
    project = made(tmp_path, "net.py", "--no-run")
    tracked = [
        name for name in project.git("ls-files", "task").split() if name.endswith((".py", ".pt"))
    ]
    assert tracked == ["task/layers/__init__.py", "task/workload.py"]
    assert project.read("task/data/my weights.pt") == "w"
    assert "for --from hf:" in Project(tmp_path).refusal(
        "new", "w", "--from", "net.py", "--batch", "2"
    )


def test_tune_searches_on_a_capture_and_the_whole_model_keeps_its_winner(tmp_path):
    project = slowed(made(tmp_path, WORKLOADS / "images.py"), "Swish")
    project.run("start", "--unchecked")
    assert "The nearest are" in project.refusal("capture", "stage")
    project.run("capture", "SlowSwish")
    in_parts = """
    CHANNELS = 1  # tune: 1, 2, 32
    for m in each(model, "Swish"):
        m.forward = lambda x: torch.cat([F.silu(part) for part in x.split(CHANNELS, 1)], 1)
    """
    project.write({"solution.py": solution(in_parts)})
    [kept] = (tuned := project.run("tune", "--capture", "SlowSwish", "--budget", "20s"))["trials"]
    assert "meanwhile" not in str(tuned["notes"])
    assert kept["status"] == "improved" and "images shape=8x3x24x24" in kept["states"]
    assert "CHANNELS = 32" in project.read("solution.py")
