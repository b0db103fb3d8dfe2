"""A loopback server that answers as any of the five kinds, with replies that a test scripts.

    with FakeServer("ollama") as server:
        server.reply(Say(calls=[("ls", {"path": "/"})]), Say("Done."))
        server.chat_model().invoke("hi")
        assert server.chats[0]["options"]["num_ctx"] == 32_768

LM Studio's discovery replies follow its documentation; the others follow recordings.
"""

import contextlib
import json
import select
import socket
import struct
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.fake_replies import Raw, Say, error, json_reply

PROVIDERS = ("vllm", "llamacpp", "ollama", "lmstudio", "openai-compatible")
CHAT_ROUTES = ("/v1/chat/completions", "/api/chat")


@dataclass
class Received:
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)

    @property
    def only_renders(self):
        """Whether this asks Ollama for the prompt's text, and no reply."""
        return b'"_debug_render_only"' in self.content


class FakeServer:
    """`default` answers chats once the queue is empty; `routes` overrides any other path.

    A reply is a `Say`, a `Raw`, JSON as a dict, or a function from the request's body to one.
    """

    def __init__(self, provider="vllm", model="qwen3:8b", window=32_768, port=0, tls=None):
        self.provider, self.model, self.window = provider, model, window
        self.prefix = ""
        self.default = Say("Hello.")
        self.routes = {}
        self.requests = []
        self.client_left = threading.Event()
        """Set when a client closes its connection before a reply has ended."""
        self._queue = deque()
        self._stopping = threading.Event()
        self._connections = set()
        self._http = _HttpServer(("127.0.0.1", port), _Handler)
        self._http.fake = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()
        self.drop_connections()

    def drop_connections(self):
        """Close every open connection, as a server does with idle ones."""
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def reply(self, *replies):
        self._queue.extend(replies)
        return self

    def chat_model(self, **settings):
        from gateway_model import LocalGatewayChatModel

        return LocalGatewayChatModel(**{"model": self.model, "base_url": self.url, **settings})

    @property
    def chat_requests(self):
        chats = (r for r in self.requests if r.path.partition("?")[0].endswith(CHAT_ROUTES))
        return [request for request in chats if not request.only_renders]

    @property
    def chats(self):
        """The body of each chat request so far."""
        return [request.body for request in self.chat_requests]

    def _answer(self, request):
        self.requests.append(request)
        path = request.path.partition("?")[0]
        route = path.removeprefix(self.prefix) if path.startswith(self.prefix) else None
        if request.only_renders:
            reply = self.routes.get("render", {})
        elif route in self.routes:
            reply = self.routes[route]
        elif route == CHAT_ROUTES[self.provider == "ollama"]:
            reply = self._queue.popleft() if self._queue else self.default
        else:
            reply = self._discovery().get(route) or self._unknown(path)
        body = request.body if request.content else None
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Say):
            return reply.render(body, native=self.provider == "ollama")
        return reply if isinstance(reply, Raw) else json_reply(reply)

    def _unknown(self, path):
        if self.provider == "lmstudio":
            return {"error": f"Unexpected endpoint or method. (GET {path}). Returning 200 anyway"}
        return error(404, "Not Found")

    def _discovery(self):
        model, window = self.model, self.window
        owner = {"vllm": "vllm", "llamacpp": "llamacpp"}.get(self.provider, "organization_owner")
        listed = {"id": model, "owned_by": owner}
        if self.provider == "vllm":
            listed["max_model_len"] = window
        own = {
            "llamacpp": {
                "/props": {
                    "default_generation_settings": {"n_ctx": window},
                    "chat_template_caps": {"supports_tools": True},
                }
            },
            "ollama": {
                "/api/version": {"version": "0.24.0"},
                "/api/tags": {"models": [{"name": model}]},
                "/api/ps": {"models": [{"name": model, "context_length": window}]},
                "/api/show": {
                    "capabilities": ["completion", "tools", "thinking", "vision"],
                    "model_info": {"general.architecture": "x", "x.context_length": 262_144},
                },
            },
            "lmstudio": {
                "/api/v1/models": {
                    "models": [
                        {
                            "key": model,
                            "type": "llm",
                            "max_context_length": 262_144,
                            "loaded_instances": [
                                {"id": model, "config": {"context_length": window}}
                            ],
                            "capabilities": {"vision": True, "trained_for_tool_use": True},
                        }
                    ]
                }
            },
        }
        return {"/v1/models": {"data": [listed]}, **own.get(self.provider, {})}


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 2_048


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        fake = self.server.fake
        fake._connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        fake._connections.discard(self.connection)

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self._answer(Received(self.path, headers, content))
        try:
            self._send(reply)
        except OSError:
            self.server.fake.client_left.set()
            self.close_connection = True

    do_GET = do_POST

    def _answer(self, request):
        return self.server.fake._answer(request)

    def _send(self, reply):
        if reply.status:
            self.send_response(reply.status)
            for name, value in {"content-type": reply.content_type, **reply.headers}.items():
                self.send_header(name, value)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
        for part in reply.parts:
            if isinstance(part, threading.Event):
                while not part.is_set():
                    self._pause(0.005)
            elif isinstance(part, int | float):
                self._pause(part)
            elif data := (part.encode() if isinstance(part, str) else part):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        while reply.ending == "hang":
            self._pause(0.05)
        if reply.ending == "clean":
            self.wfile.write(b"0\r\n\r\n")
            return
        self.close_connection = True
        if reply.ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()

    def _pause(self, seconds):
        """Wait, but notice at once when the client leaves."""
        readable, _, _ = select.select([self.connection], [], [], seconds)
        if readable or self.server.fake._stopping.is_set():
            raise ConnectionAbortedError

    def log_message(self, *arguments):
        pass
