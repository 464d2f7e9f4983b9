"""A scripted OpenAI-compatible server on a free loopback port."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "made-up/credential-0123"


def completion(content, finish_reason="stop", usage=None, **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = {"path": self.path, "headers": self.headers, "body": body, "peer": self, "time": time.monotonic()}
        self.server.requests.append(seen)
        self.server.script(self)

    def send(self, body, status=200, **headers):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(raw), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(raw)

    def hang_up(self):
        self.close_connection = True

    def finish(self):
        super().finish()
        self.server.hung_up.release()

    def log_message(self, *arguments):
        pass


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.hung_up = threading.Semaphore(0)  # released as each connection ends
        self.closing = threading.Event()
        self.replies(completion("{}"))
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def replies(self, body, status=200, **headers):
        self.script = lambda handler: handler.send(body, status, **headers)

    def replies_in_turn(self, *scripts):
        """The last is repeated."""
        self.script = lambda handler: scripts[min(len(self.requests), len(scripts)) - 1](handler)

    def handle_error(self, request, client_address):
        """Several tests hang up on purpose."""

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()
