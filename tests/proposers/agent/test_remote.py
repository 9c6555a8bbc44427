"""`run` with its GPU on another machine."""

import json
import os

from executors.far import Far
from executors.sshd import needs_sshd
from support import TOY


@needs_sshd
def test_an_agents_trial_gets_out_of_its_sandbox_with_the_users_ssh_agent(
    client, toy, hire, tmp_path
):
    toy.commit({"check.sh": f'[ "$SIDE" = far ] || exit 1\n{TOY["check.sh"]}'})
    agent = hire(client, toy)
    (agent.home / ".claude").mkdir()
    (agent.home / ".claude/settings.json").write_text(json.dumps({"sandbox": {"enabled": True}}))
    with (agent.home / ".codex/config.toml").open("a") as settings:
        settings.write('[shell_environment_policy]\ninherit = "core"\n')
    (tmp_path / "far").mkdir()
    with Far(tmp_path / "far") as far:
        ssh = far.folder / "laptop/ssh"
        ssh.write_text(ssh.read_text().replace("exec", '[ -n "$SSH_AUTH_SOCK" ] && exec', 1))
        toy.env |= {"SSH_AUTH_SOCK": str(tmp_path / "socket")}
        toy.env["PATH"] = os.pathsep.join([str(ssh.parent), toy.env["PATH"]])
        toy.start("--gpu", far.url)
        far.cut()  # so that the agent's trial must connect anew
        agent.play(*agent.trial("small=10", "small=5"))
        assert "another GPU" in agent.run("--gpu", "local", code=2)["error"]
        assert agent.run("--gpu", far.url, "--max-iterations", "1")["kept"] == 1, agent.outputs()


@needs_sshd
def test_no_agent_is_paid_while_the_machine_is_away(toy, hire, tmp_path):
    agent = hire("claude", toy)
    (tmp_path / "far").mkdir()
    with Far(tmp_path / "far") as far:
        toy.env["PATH"] = os.pathsep.join([str(far.folder / "laptop"), toy.env["PATH"]])
        toy.start("--gpu", far.url)
    ended = agent.run("--max-time", "1", "--retry-wait", "1")
    assert (ended["stop_reason"], ended["iterations"], ended["tokens"]) == ("max_time", 0, 0)
    assert "is out of reach" in toy.read("experiments/t/ledger.jsonl")
