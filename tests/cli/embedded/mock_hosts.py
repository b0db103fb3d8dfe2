"""Hugging Face and an Ollama registry in miniature, on loopback, for the real clients to use."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "a" * 40


class Host(ThreadingHTTPServer):
    """Answers from `routes`, a map of path to (status, headers, body), and lists the `requests`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.routes = {}
        self.requests = []

    def add_hub_model(self, model, files):
        siblings = [{"rfilename": name, "size": len(data)} for name, data in files.items()]
        info = {"id": model, "sha": REVISION, "siblings": siblings}
        self.routes[f"/api/models/{model}"] = 200, {}, json.dumps(info).encode()
        for name, data in files.items():
            headers = {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": REVISION}
            self.routes[f"/{model}/resolve/{REVISION}/{name}"] = 200, headers, data

    def add_registry_model(self, model, gguf, template):
        def layer(kind, data):
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            path = f"/v2/{model}/blobs/{digest}"
            self.routes[path] = 200, {"Location": f"http://{self.address}{path}"}, data
            return {"mediaType": f"application/vnd.{kind}", "digest": digest, "size": len(data)}

        manifest = {
            "schemaVersion": 2,
            "config": layer("docker.container.image.v1+json", b'{"model_format": "gguf"}'),
            "layers": [layer("ollama.image.model", gguf), layer("ollama.image.template", template)],
        }
        self.routes[f"/v2/{model}/manifests/latest"] = 200, {}, json.dumps(manifest).encode()

    def downloaded(self):
        return {path.rpartition("/")[2] for path in self.requests if "/resolve/" in path}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self.path.partition("?")[0]
        self.server.requests.append(path)
        missing = 404, {"X-Error-Code": "RepoNotFound"}, b""
        status, headers, body = self.server.routes.get(path, missing)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@contextmanager
def mock_host():
    with Host() as host:
        thread = threading.Thread(target=host.serve_forever, args=[0.01])
        thread.start()
        try:
            yield host
        finally:
            host.shutdown()
            thread.join()
