"""Stand-ins on loopback for what Claude Code talks to: the Messages API and a git host."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler, **attributes):
    """The handler finds the attributes on `self.server`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ScriptedApi(Handler):
    """Answers each turn with the next (tool, input) of `script`, and records it in `requests`.

    As a proxy it refuses everything, which keeps the client off the network.
    """

    def do_POST(self):
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        request = json.loads(self.body())
        call = None
        if request.get("tools"):  # the others are side calls, such as for a title
            self.server.requests.append(request)
            call = self.server.script.pop(0) if self.server.script else None
        events = _events(request["model"], len(self.server.requests), call)
        lines = (f"event: {kind}\ndata: {json.dumps({'type': kind} | e)}\n\n" for kind, e in events)
        self.reply("text/event-stream", "".join(lines).encode())


def _events(model, turn, call):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        ("message_start", {"message": message | {"content": [], "usage": usage}}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": stop, "usage": usage}),
        ("message_stop", {}),
    ]


class GitHost(Handler):
    """Serves the repositories in `folder` by smart HTTP, as a shallow clone requires."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=self.body(), env=os.environ | variables
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(headers["Content-Type"], body)

    do_POST = do_GET
