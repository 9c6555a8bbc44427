"""A model's API on loopback, for Claude Code and Codex alike, that plays a script.

Each turn takes the script's next step, and says "Done." once there is none:

    (tool, input)   a tool call
    "text"          words, which end the agent's turn
    Fault(...)      an HTTP error
    HANG            no answer
    a function      is called with the request, and returns one of the above

One of several agents may have a script of its own, in `scripts` by its number. When that has no
step, its request waits in `unanswered` for the next, so a test can set the order of events.

It refuses WebSockets. As a proxy it passes nothing on, which keeps the clients off the network.
"""

import json
import re
import select
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from plugin.servers import Handler, serving

HANG = object()
TOKENS_IN, TOKENS_OUT = 900, 100  # for every turn


@dataclass
class Fault:
    status: int
    kind: str
    message: str
    headers: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)
    forever: bool = False


@contextmanager
def scripted_api():
    """`requests` holds what each turn was sent."""
    own = {"scripts": {}, "unanswered": {}}
    with serving(_Api, script=[], requests=[], closing=threading.Event(), **own) as api:
        try:
            yield api
        finally:
            api.closing.set()


class _Api(Handler):
    def do_GET(self):
        self.protocol_version = "HTTP/1.1"  # or a WebSocket's client would not read the status
        self.send_error(403 if self.headers["Upgrade"] else 404)

    def do_CONNECT(self):
        self.send_error(403)

    def do_POST(self):
        events_for = _DIALECTS.get(urlsplit(self.path).path)
        if not events_for:
            self.send_error(404)
            return
        request, step = json.loads(self.body()), "Done."
        if _is_a_turn(request):
            self.server.requests.append(request)
            self.server.authorization = self.headers["Authorization"]
            step = self._next_step(request)
        with suppress(ConnectionError):  # the client may have been ended meanwhile
            if step is HANG:
                self.server.closing.wait()
            elif isinstance(step, Fault):
                error = {"type": step.kind, "code": step.kind, "message": step.message}
                body = json.dumps({"type": "error", "error": error | step.details})
                self.reply("application/json", body.encode(), step.status, step.headers)
            else:
                events = events_for(request["model"], len(self.server.requests), step)
                lines = (f"event: {k}\ndata: {json.dumps({'type': k} | e)}\n\n" for k, e in events)
                self.reply("text/event-stream", "".join(lines).encode())

    def _next_step(self, request):
        named = re.search(r"as agent (\d+) of \d", json.dumps(request))
        number = named and int(named[1])
        script = self.server.scripts.get(number, self.server.script)
        if number in self.server.scripts and not self._await_step(number, request):
            return HANG
        if not script:
            return "Done."
        step = script[0] if getattr(script[0], "forever", False) else script.pop(0)
        return step(request) if callable(step) else step

    def _await_step(self, number, request):
        """False if the client hangs up first."""
        server = self.server
        try:
            while not server.scripts[number]:
                server.unanswered[number] = request
                if server.closing.is_set() or select.select([self.connection], [], [], 0.02)[0]:
                    return False
            return True
        finally:
            server.unanswered.pop(number, None)


def _is_a_turn(request):
    """Claude Code also makes side calls, such as for a title."""
    return bool(request.get("tools")) or "input" in request


def _messages(model, turn, step):
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": model}
    opening = message | {"content": [], "usage": usage | {"output_tokens": 1}}
    stop = {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"}
    return [
        ("message_start", {"message": opening}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": stop, "usage": usage}),
        ("message_stop", {}),
    ]


def _responses(model, turn, step):
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": content}
    elif isinstance(step[1], str):
        item = {"type": "custom_tool_call", "name": step[0], "input": step[1]}
    else:
        item = {"type": "function_call", "name": step[0], "arguments": json.dumps(step[1])}
        if "." in step[0]:
            item["namespace"], item["name"] = step[0].split(".")
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    response = {"id": f"resp_{turn}", "usage": usage | {"total_tokens": TOKENS_IN + TOKENS_OUT}}
    return [
        ("response.created", {"response": {"id": f"resp_{turn}"}}),
        ("response.output_item.done", {"item": {"call_id": f"call_{turn}"} | item}),
        ("response.completed", {"response": response}),
    ]


_DIALECTS = {"/v1/messages": _messages, "/v1/responses": _responses}
