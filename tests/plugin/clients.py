"""The real Claude Code and Codex, as private copies that talk to a scripted API.

    npm install --prefix /tmp/clients @anthropic-ai/claude-code @openai/codex
    export AUTOCUDA_TEST_CLAUDE=/tmp/clients/node_modules/.bin/claude
    export AUTOCUDA_TEST_CODEX=/tmp/clients/node_modules/.bin/codex

Each gets a cleared environment, a fresh HOME and a dummy key. It keeps the worker's TMPDIR, where
the lock on measuring is, or it would wait for the other workers' tests.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SWITCHES = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
]
CODEX_SETTINGS = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics = {{enabled = false}}
features = {{plugins = false, apps = false, remote_plugin = false}}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 2
"""


def private_copy(name):
    variable = f"AUTOCUDA_TEST_{name.upper()}"
    if not os.environ.get(variable):
        pytest.skip(f"needs {variable}, the path of a private copy of {name}")
    return Path(os.environ[variable]).absolute()


def cleared_environment(home, api, client=None):
    """Its PATH has this Python, no autocuda, and no client but the private copy that is named."""
    (home / "bin").mkdir(parents=True)
    programs = {"python3": Path(sys.executable).resolve()}
    programs |= {name: found for name in ("node", "git") if (found := shutil.which(name))}
    programs |= {client: private_copy(client)} if client else {}
    for name, program in programs.items():
        (home / "bin" / name).symlink_to(program)
    folders = [str(home / "bin")]
    for folder in dict.fromkeys(Path(f).resolve() for f in os.environ["PATH"].split(os.pathsep)):
        unwanted = [name for name in ("autocuda", "claude", "codex") if (folder / name).exists()]
        if not unwanted:
            folders.append(str(folder))
        elif (folder / "sh").exists():  # the system's own, which cannot be done without
            for program in folder.iterdir():
                if program.name not in (*unwanted, *programs):
                    (home / "bin" / program.name).symlink_to(program)
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(CODEX_SETTINGS.format(url=api.url))
    own = {"HOME": str(home), "PATH": os.pathsep.join(folders), "TMPDIR": os.environ["TMPDIR"]}
    return stand_in_settings(api) | own


def stand_in_settings(api):
    return {
        **dict.fromkeys(SWITCHES, "1"),
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ANTHROPIC_BASE_URL"], api.url),
        **dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "dummy"),
        "NO_PROXY": "127.0.0.1",
    }


def run_in(env, *command, cwd, stdin=""):
    done = subprocess.run(
        command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def bash(command):
    return "Bash", {"command": command}


def read(path):
    return "Read", {"file_path": str(path)}


def write(path, text):
    return "Write", {"file_path": str(path), "content": text}


def edit(path, old, new):
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


def text_of(message):
    content = message.get("content") or message.get("output") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or text_of(block) for block in content)


def everything_in(request):
    return json.dumps(request, ensure_ascii=False)
