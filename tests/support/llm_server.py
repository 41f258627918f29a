"""A mock of an OpenAI-compatible endpoint, on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STALL = object()
"""Blank lines without end, as a queued request gets."""
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content} | message,
    }
    return 200, {"id": "1", "object": "chat.completion", "created": 0, "choices": [choice], "usage": USAGE}


def error(status, message="No.", **headers):
    return status, {"error": {"message": message}}, headers


def in_group_if_proud(data):
    return completion(json.dumps({"in_group": "proud" in f"{data['post']} {data.get('bio')}"}))


class LlmServer(ThreadingHTTPServer):
    """`answer` turns the JSON of the user's message into a response. `script` has, by post, responses to give first."""

    def __init__(self, answer=in_group_if_proud):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.script = answer, {}
        self.bodies, self.headers = [], []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def asked(self):
        """The data of each request so far."""
        return [json.loads(body["messages"][-1]["content"]) for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.bodies.append(body)
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        data = json.loads(body["messages"][-1]["content"])
        scripted = server.script.get(data.get("post"))
        response = scripted.pop(0) if scripted else server.answer(data)
        with suppress(ConnectionError):
            if response is STALL:
                self._begin(200)
                while not server.closing.wait(0.02):
                    self.wfile.write(b"\n")
            else:
                status, payload, *headers = response
                self._begin(status, *headers)
                self.wfile.write((payload if isinstance(payload, str) else json.dumps(payload)).encode())

    def _begin(self, status, headers=()):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **dict(headers)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *_):
        pass
