#!/usr/bin/env python3
"""Every hook of the plugin. Outside a campaign it ends at once, with no set-up and no output.

It also keeps a file for each session that is running /autocuda:optimize, so that no other session
is held in the loop. The user's next message ends that. This file must parse on an old Python.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

PLUGIN = Path(__file__).resolve().parent.parent
SKILL = "autocuda:optimize"


def loop_file(event: dict) -> Path:
    data = os.environ.get("CLAUDE_PLUGIN_DATA") or Path.home() / ".cache" / "autocuda"
    return Path(data, "loops", re.sub(r"[^\w-]", "_", "session-" + event.get("session_id", "")))


def follow_loop(event: dict, file: Path) -> None:
    prompt = event.get("prompt", "").lstrip()
    call = event.get("tool_input", {}) if event.get("tool_name") == "Skill" else {}
    if prompt.split()[:1] == ["/" + SKILL] or call.get("skill") == SKILL:
        file.parent.mkdir(parents=True, exist_ok=True)
        loop = {"since": time.time()}
        agents = re.search(r"(?:^|\s)agents=([1-9]\d*)", prompt or call.get("args") or "")
        if agents:
            loop["agents"] = int(agents.group(1))
        file.write_text(json.dumps(loop))
    # The client sends its own notices, such as that a background task has ended, as prompts.
    elif prompt and not prompt.startswith("<task-notification") and file.exists():
        file.unlink()


def campaign_root(folder: str) -> "Path | None":
    """The working tree around this folder, if a campaign's branch is checked out there."""
    command = ["git", "-C", folder, "rev-parse", "--show-toplevel", "--symbolic-full-name", "HEAD"]
    found = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    root, _, tag = os.fsdecode(found.stdout).rstrip("\n").partition("\nrefs/heads/experiment/")
    homes = [Path(root, "experiments", tag), Path(root).parent]  # the second holds a run's worktree
    return Path(root) if tag and any((home / "ledger.jsonl").exists() for home in homes) else None


def starts_unchecked(event: dict) -> bool:
    command = re.sub(r"""['"\\]""", "", event.get("tool_input", {}).get("command", ""))
    return bool(re.search(r"autocuda\s+(-C.*\s)?start\b.*--unchecked", command, re.DOTALL))


def main() -> int:
    data = sys.stdin.buffer.read()
    event = json.loads(data.decode())
    if "AUTOCUDA_ITERATION" in os.environ:  # `autocuda run` brings its own hooks
        return 0
    loop = loop_file(event)
    follow_loop(event, loop)
    if starts_unchecked(event):
        # A skill approves every autocuda command, but this choice is the user's.
        reason = "Starting without `check` is the user's choice. Report the problems that it found."
        decision = "deny" if loop.exists() else "ask"
        answer = {"permissionDecision": decision, "permissionDecisionReason": reason}
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}))
        return 0
    name, tool, call = event["hook_event_name"], event.get("tool_name"), event.get("tool_input", {})
    for_the_loop = name in ("Stop", "UserPromptSubmit") or tool in ("Bash", "Skill")
    if for_the_loop and not loop.exists():
        return 0

    places = [event["cwd"], os.environ.get("CLAUDE_PROJECT_DIR")]
    target = call.get("file_path") or call.get("notebook_path")
    if target:
        folders = Path(event["cwd"], target).parents
        places.insert(0, next(str(folder) for folder in folders if folder.is_dir()))
    root = next(filter(None, map(campaign_root, filter(None, places))), None)
    if not root:
        return 0
    command = [sys.executable, str(PLUGIN / "bin" / "autocuda"), "hook"]
    command += ["--loop", str(loop)] if loop.exists() else []
    # The client takes exit code 2, which is any refusal of autocuda's, as a verdict on the call.
    return min(1, abs(subprocess.run(command, input=data, cwd=str(root)).returncode))


if __name__ == "__main__":
    sys.exit(main())
