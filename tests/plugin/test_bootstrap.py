"""bootstrap.bash, with no terminal, a fresh HOME and a PATH that holds only what it is given.

Most tests need AUTOCUDA_TEST_CLAUDE: see clients.py. npm, curl and wget are stand-ins.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autocuda import __version__
from plugin.clients import private_copy, stand_in_settings
from plugin.environments import ready_the_launcher
from plugin.scripted import scripted_api
from plugin.servers import GitHost, serving
from support import ROOT, copy_checkout

CLAUDE = os.environ.get("AUTOCUDA_TEST_CLAUDE")
SCRIPT = (ROOT / "bootstrap.bash").read_text()
BASH = shutil.which("bash")
TOOLS = "bash cat cksum cp env git grep head install ln mkdir mktemp readlink rm sed sh"
SETTINGS = {"model": "opus", "permissions": {"deny": ["Read(.env)"]}, "env": {"CITY": "Zürich"}}
VERSION_FILE = "plugins/autocuda/src/autocuda/__init__.py"
MANIFEST = "plugins/autocuda/.claude-plugin/plugin.json"

needs_claude = pytest.mark.skipif(
    not CLAUDE, reason="needs AUTOCUDA_TEST_CLAUDE, the path of a Claude Code"
)
pytestmark = pytest.mark.xdist_group("bootstrap")


class User:
    def __init__(self, folder, api):
        self.home, self.tools, self.temp = folder / "my café", folder / "tools", folder / "temp"
        for each in (self.home, self.tools, self.temp):
            each.mkdir()
        for name in TOOLS.split():
            (self.tools / name).symlink_to(shutil.which(name))
        (self.tools / "python3").symlink_to(Path(sys.executable).resolve())
        self.settings = self.home / ".claude" / "settings.json"
        self.command = self.home / ".local" / "bin" / "autocuda"
        self.variables = {
            **stand_in_settings(api),
            "PIP_NO_INDEX": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "HOME": str(self.home),
            "PATH": str(self.tools),
            "TMPDIR": str(self.temp),
        }

    def stand_in(self, name, script):
        (self.tools / name).unlink(missing_ok=True)
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def run(self, *command, code=0, stdin="", cwd=None):
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.home,
            env=self.variables,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            timeout=300,
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    def pipe(self, *arguments, **options):
        output = self.run(BASH, "-s", "--", *arguments, stdin=SCRIPT, **options)
        assert list(self.temp.glob("tmp.*")) == []
        return output

    def version(self):
        return self.run(self.command, "--version").removeprefix("autocuda, version ").strip()

    def plugin(self):
        listed = json.loads(self.run("claude", "plugin", "list", "--json"))
        [plugin] = (each for each in listed if each["id"] == "autocuda@autocuda")
        return plugin


def real_claude():
    return shlex.quote(str(private_copy("claude")))


def label(project, text, version=__version__):
    """Commits a change that `autocuda --version` shows."""
    manifest = json.dumps(json.loads(project.read(MANIFEST)) | {"version": version})
    project.commit({VERSION_FILE: f"__version__ = {text!r}\n", MANIFEST: manifest})


@pytest.fixture(scope="module")
def api():
    with scripted_api() as server:
        yield server


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return ready_the_launcher(tmp_path_factory.mktemp("cache") / "my café")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("clone") / "my clone").root


@pytest.fixture
def hosted(tmp_path):
    project = copy_checkout(tmp_path / "host" / "autocuda.git")
    with serving(GitHost, folder=project.root.parent) as host:
        project.url = f"{host.url}/autocuda.git"
        yield project


@pytest.fixture
def newcomer(tmp_path, api):
    """Has no Claude Code."""
    return User(tmp_path, api)


@pytest.fixture
def user(newcomer, cache):
    """Has Claude Code, in a wrapper that notes whatever it could have read from standard input."""
    newcomer.stand_in("claude", f'cat >>"$TMPDIR/stdin"; exec {real_claude()} "$@"')
    newcomer.variables["XDG_CACHE_HOME"] = str(cache)
    newcomer.settings.parent.mkdir()
    newcomer.settings.write_text(json.dumps(SETTINGS))
    return newcomer


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_it_passes_shellcheck():
    done = subprocess.run(["shellcheck", ROOT / "bootstrap.bash"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_cut_off_download_runs_nothing():
    """`bash -x` traces every command. A line break after the last brace would fail this."""

    def traces(script):
        options = {"input": script, "capture_output": True, "env": {}}
        return subprocess.run([BASH, "-xs", "--", "--help"], **options).stderr.startswith(b"+ ")

    whole = SCRIPT.encode()
    ends = {at + step for at, byte in enumerate(whole) if byte in b"}\n" for step in (0, 1)}
    cuts = {*range(120), *range(0, len(whole), 37), *ends, *range(len(whole) - 120, len(whole))}
    assert traces(whole)
    assert [cut for cut in sorted(cuts - {len(whole)}) if traces(whole[:cut])] == []


def test_help(newcomer):
    assert "--source SOURCE" in newcomer.run(ROOT / "bootstrap.bash", "--help")
    assert list(newcomer.home.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "stand_ins", "message"),
    [
        ([], {}, "No source was given"),
        (["--source"], {}, "source is empty"),
        (["my", "clone"], {}, "Give one source"),
        (["--sauce=https://me:s3cr@t@127.0.0.1/a?key=s3cr"], {}, "--sauce=https://***@127.0.0.1"),
        (["mistyped/path"], {}, "neither a checked-out clone"),
        ([ROOT / "docs"], {}, "neither a checked-out clone"),
        ([ROOT], {"python3": "exit 1"}, "Python 3.10 or later"),
        ([ROOT], {"python3": 'case "$*" in *venv*) exit 1; esac'}, "Install python3-venv"),
        ([ROOT], {"git": "echo git version 2.9.5"}, "git 2.32 or later"),
        ([ROOT], {"git": "exit 127"}, "git 2.32 or later"),
    ],
)
def test_a_refusal_changes_nothing(newcomer, arguments, stand_ins, message):
    for name, script in ({"curl": 'mkdir "$HOME/fetched"'} | stand_ins).items():
        newcomer.stand_in(name, script)
    output = newcomer.pipe(*arguments, code=2)
    assert message in output and "s3cr" not in output
    assert list(newcomer.home.iterdir()) == []


def test_with_no_way_to_fetch_claude_code_it_refuses(newcomer):
    assert "npm, curl or wget" in newcomer.pipe(ROOT, code=2)


@needs_claude
def test_from_a_clone_twice(user, clone):
    (user.home / ".bashrc").write_text("# mine\n")
    output = user.run(clone / "bootstrap.bash")
    assert output.index("Installed") < output.index("\npython ") < output.index("Next:")
    assert "is not on PATH" in output
    source = {"source": "directory", "path": str(clone)}
    settings = user.settings.read_text()
    assert json.loads(settings) == SETTINGS | {
        "extraKnownMarketplaces": {"autocuda": {"source": source}},
        "enabledPlugins": {"autocuda@autocuda": True},
    }
    first = user.plugin()
    assert first["enabled"] and user.version() == __version__

    user.variables["PATH"] += f":{user.command.parent}"
    output = user.pipe()
    assert "up to date" in output and "PATH." not in output.partition("Next:")[2]
    assert (user.settings.read_text(), user.plugin()) == (settings, first)
    assert (user.home / ".bashrc").read_text() == "# mine\n"
    names = {path.name for path in user.home.iterdir()}
    assert names == {".bashrc", ".claude", ".claude.json", ".local"}

    user.run("claude", "plugin", "uninstall", "autocuda@autocuda")
    assert "Run bootstrap.bash again" in user.run(user.command, "status", code=2)


@needs_claude
def test_from_a_url_it_follows_updates_and_hides_credentials(user, hosted):
    url = hosted.url.replace("//", "//me:s3cret@")
    output = user.run(BASH, "-s", "--", "--source", url, stdin=f"{SCRIPT}\n# more to read\n")
    assert (user.temp / "stdin").read_text() == ""

    label(hosted, "released", version="99.0.0")
    old = user.plugin()["installPath"]
    user.run("claude", "plugin", "marketplace", "update", "autocuda")
    assert user.version() == __version__
    user.run("claude", "plugin", "update", "autocuda@autocuda")
    shutil.rmtree(old)
    assert user.version() == "released"

    label(hosted, "a later commit", version="99.0.0")
    user.run("claude", "plugin", "disable", "autocuda@autocuda")
    output += user.pipe()
    assert user.version() == "a later commit"
    assert "claude plugin enable" in output and not user.plugin()["enabled"]

    shutil.rmtree(hosted.root)
    output += user.pipe(url)
    assert "The installed plugin stays" in output and user.version() == "a later commit"
    assert "//***@127.0.0.1" in output and "s3cret" not in output


@needs_claude
def test_it_switches_to_a_good_source_only(user, clone, hosted):
    dotfile = user.settings.rename(user.home / "dotfile.json")
    user.settings.symlink_to(dotfile)
    user.pipe(cwd=clone)
    before = dotfile.read_text(), user.plugin()

    def assert_fails_harmlessly(source, message):
        assert message in user.pipe(source, code=1)
        assert (dotfile.read_text(), user.plugin()) == before
        assert user.version() == __version__

    assert_fails_harmlessly(hosted.url.replace("autocuda", "missing"), "did not yield the plugin")
    hosted.commit({VERSION_FILE: "raise SystemExit('broken')\n"})
    assert_fails_harmlessly(hosted.url, "does not run here")
    label(hosted, "hosted")
    # The rehearsal passes, and the real install fails once the old plugin is gone.
    sound = (user.tools / "claude").read_text()
    user.stand_in("claude", f'[ "$2$CLAUDE_CONFIG_DIR" != install ] || exit 1\n{sound}')
    assert_fails_harmlessly(hosted.url, "are as they were")

    user.stand_in("claude", sound)
    user.pipe(hosted.url)
    assert user.version() == "hosted" and user.plugin()["enabled"]
    assert user.settings.is_symlink()
    assert json.loads(dotfile.read_text()).items() >= SETTINGS.items()


@needs_claude
def test_settings_that_do_not_parse_are_left_alone(user, clone):
    user.settings.write_text('{"model": "opus",}')
    assert "Invalid JSON" in user.pipe(clone, code=1)
    assert user.settings.read_text() == '{"model": "opus",}'


@needs_claude
def test_another_autocuda_command_is_left_alone(user, clone):
    user.command.parent.mkdir(parents=True)
    user.command.write_text("mine\n")
    output = user.pipe(f"file://{clone}")
    assert "is not from this script" in output and "\npython " in output
    assert user.command.read_text() == "mine\n"


@needs_claude
@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run without root")
def test_without_root_and_with_a_configuration_elsewhere(user, clone):
    unshare = [shutil.which("unshare") or "false", "--map-user=1000", "--map-group=1000"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    user.variables["CLAUDE_CONFIG_DIR"] = str(user.home / "else'where")
    user.run(*unshare, BASH, "-s", clone, stdin=SCRIPT)
    assert user.plugin()["enabled"]
    assert json.loads(user.settings.read_text()) == SETTINGS
    del user.variables["CLAUDE_CONFIG_DIR"]
    assert user.version() == __version__


def link_claude():
    return f'mkdir -p "$HOME/.local/bin" && ln -s {real_claude()} "$HOME/.local/bin/claude"'


def offer_installer(user, fetcher, text, code=0):
    """Both curl and wget are given the file to write as their third argument."""
    user.stand_in(fetcher, f'printf %s {shlex.quote(text)} >"$3"; exit {code}')


@needs_claude
def test_claude_code_comes_from_npm_once(user, clone):
    (user.tools / "claude").unlink()
    user.stand_in("node", "exit 0")
    user.stand_in("npm", f'printf "%s\\n" "$@" >>"$TMPDIR/npm"; {link_claude()}')
    user.pipe(clone)
    user.pipe(clone)
    words = (user.temp / "npm").read_text().splitlines()
    assert words[:4] == ["install", "--global", "--prefix", str(user.home / ".local")]
    assert words.count("@anthropic-ai/claude-code") == 1
    assert user.version() == __version__


@needs_claude
@pytest.mark.parametrize(("fetcher", "code"), [("curl", 0), ("wget", 1)])
def test_the_native_installers_edits_to_shell_files_are_undone(user, clone, fetcher, code):
    (user.tools / "claude").unlink()
    (user.home / "dotfile").write_text("# mine\n")
    (user.home / ".bashrc").symlink_to("dotfile")
    edits = 'echo edit >>"$HOME/.bashrc"; echo edit >"$HOME/.zshrc"'
    offer_installer(user, fetcher, f"#!/bin/bash\n{edits}\n{link_claude()}\nexit {code}\n")
    user.pipe(clone, code=code)
    assert (user.command.parent / "claude").exists()
    assert user.command.exists() == (code == 0)
    assert (user.home / ".bashrc").is_symlink()
    assert (user.home / ".bashrc").read_text() == "# mine\n"
    assert not (user.home / ".zshrc").exists()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('#!/bin/bash\nmkdir "$HOME/ran"\n', 18),
        ('#!/bin/bash\nmkdir "$HOME/ran"\nif true; then\n', 0),
        ('Sign in to this network\nmkdir "$HOME/ran"\n', 0),
    ],
)
def test_a_cut_off_installer_is_not_run(newcomer, text, code):
    offer_installer(newcomer, "curl", text, code)
    assert "none of it was run" in newcomer.pipe(ROOT, code=1)
    assert list(newcomer.home.iterdir()) == []
