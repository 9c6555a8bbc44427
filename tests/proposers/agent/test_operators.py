"""`run` on a PyTorch task."""

from models.solutions import WORKLOADS
from operators.tasks import needs_torch, write_folder
from support import Project

KERNEL = "import triton\n\n\n@triton.jit\ndef kernel():\n    pass\n"


@needs_torch
def test_a_task_gets_a_workspace_and_its_stalled_triton_kernel_a_conversion(tmp_path, hire):
    here, work = Project(tmp_path), Project(tmp_path / "rms_norm-workspace")
    agent, task = hire("claude", here), write_folder(tmp_path / "task")
    agent.tree = work.root
    lean = agent.edit("range(150)", "range(0)", path="solution.py")
    in_triton = agent.trial("import torch", f"import torch\n{KERNEL}", path="solution.py")
    agent.play("Nothing.", *lean, *in_triton, "A gain.")
    flags = "--op-dir", task, "--tag", "t", "--convert-after", "1", "--max-iterations", "6"
    assert agent.run(*flags)["kept"] == 1

    agent.project = work
    stages = [record["stage"] for record in agent.records("iteration")]
    assert stages == ["refine", "refine", "refine", "convert", "convert", "refine"]
    assert "is to become Gluon" in agent.paper(4, "brief.md")

    (task / "workload.jsonl").write_text(work.read("task/workload.jsonl").replace("256", "128"))
    assert "holds another task" in here.refusal("run", "--op-dir", task)


@needs_torch
def test_op_dir_takes_a_whole_model(tmp_path, hire):
    agent = hire("claude", here := Project(tmp_path))
    agent.tree = here.root / "images-workspace"
    agent.play("Nothing.")
    agent.run("--op-dir", WORKLOADS / "images.py", "--tag", "t", "--max-iterations", "1")
    agent.project = Project(agent.tree)
    assert "autocuda guide models" in agent.paper(1, "brief.md")
