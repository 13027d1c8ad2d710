"""A scripted OpenAI-compatible server on 127.0.0.1."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response given in full. A body that is not text is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return Raw({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}} | fields)


def error(status, message="Something went wrong.", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, {"Retry-After": "0"} | (headers or {}))


def text_of(request):
    return "\n".join(message["content"] for message in request["messages"])


class Server(ThreadingHTTPServer):
    """`script` takes a request's JSON and returns the reply's text, or a `Raw`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.script = lambda request: "Action: Finish[yes]"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *replies):
        """Gives these replies in turn, and the last one from then on."""
        queue = list(replies)
        self.script = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.script(request)
        reply = reply if isinstance(reply, Raw) else completion(reply)
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in (
                {"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
