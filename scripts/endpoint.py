"""A chat endpoint on 127.0.0.1 whose replies come from a function."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Response = tuple[int, dict]
"""An HTTP status and the JSON body."""


def completion(content: str | None, **fields: object) -> Response:
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **fields}}
    choice["finish_reason"] = "tool_calls" if fields else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return 200, {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def calling(*calls: tuple[str, dict]) -> Response:
    """A reply with native tool calls, each a name and its arguments."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    listed = [{"id": f"call{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return completion(None, tool_calls=listed)


def text_of(request: dict) -> str:
    return "\n".join(str(message.get("content") or "") for message in request["messages"])


class Server(ThreadingHTTPServer):
    """`script` takes a request's JSON, and returns the reply's text or a whole `Response`."""

    request_queue_size = 128

    def __init__(self, script: Callable[[dict], str | Response]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.url = script, f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[dict] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.script(request)
        status, body = completion(reply) if isinstance(reply, str) else reply
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments: object) -> None:
        pass
