"""`run` on a PyTorch task."""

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
