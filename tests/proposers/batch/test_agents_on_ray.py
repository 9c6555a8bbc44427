"""Several agents of one campaign, on a real Ray cluster."""

from proposers.batch.island import island
from proposers.batch.test_ray import ended, held, parent_of
from support import is_running, wait_until


def test_agents_run_on_the_nodes_and_end_with_the_run(build_pool):
    project = build_pool("a")
    client = project.home.read("bin/claude")
    project.home.write({"bin/claude": client.replace("$(git symbolic-ref --short HEAD)", "a")})
    project.script("a", 1, "try small=5")
    project.script("a", 2, 'echo "# mine" >>a.sh; echo $$ >"$HOME/held"; sleep 300')
    with island(project, nodes=1) as ray:
        flags = (
            "--agents",
            "2",
            "--tag",
            "b-a",
            "--ray-address",
            ray.address,
            "--max-iterations",
            "2",
        )
        run = ray.spawn(project, "run", "--json", *flags)
        agent = held(project, run)
        assert ray.processes()[parent_of(parent_of(agent))].startswith("ray::run_command")
        wait_until(lambda: project.records("a", "iteration"))
        stopped = project.run("stop")
        assert ended(run, 0)[0]["stop_reason"] == "stopped" and not is_running(agent)
    assert (stopped["kept"], stopped["iterations"], stopped["tokens"]) == (1, 2, 2000)
    assert "+# mine" in project.run("show", "2")["diff"]
