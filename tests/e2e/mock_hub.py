"""A Hugging Face hub on loopback. Like the real one, it redirects large files to a storage host."""

import hashlib
import json
import re
import shutil
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34
REPOSITORY = "owner/tiny"


@dataclass
class Seen:
    host: str  # "hub" or "storage"
    method: str
    name: str
    range: str | None
    authorization: str | None


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def etag_of(name, body):
    if is_large(name):
        return hashlib.sha256(body).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()


class MockHub:
    def __init__(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.seen = []
        self.token = None  # that the repository asks for
        self.honours_ranges = True
        self.failures = 0  # the next so many requests get a 503
        self.refusals = []  # (host, status, headers, body): each answers that host's next request
        self.expired_token = None
        self.tamper = lambda body: body  # changes a large file's bytes on their way; fewer break the connection
        self.servers = {host: self._listen(host) for host in ("hub", "storage")}

    def url(self, host="hub"):
        return f"http://127.0.0.1:{self.servers[host].server_port}"

    def downloads(self):
        return [seen for seen in self.seen if seen.host == "storage" and seen.method == "GET"]

    def close(self):
        for server in self.servers.values():
            server.shutdown()
            server.server_close()

    def _listen(self, host):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = hub._answer(host, self)
                self.send_response_only(status)
                for key, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(key, value)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(hub.tamper(body) if host == "storage" else body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    def _answer(self, host, request):
        name = re.sub(r"^/(.*/resolve/[^/]+/(cached/)?)?", "", request.path)
        wanted, authorization = request.headers["Range"], request.headers["Authorization"]
        self.seen.append(Seen(host, request.command, name, wanted, authorization))
        if self.failures > 0:
            self.failures -= 1
            return 503, {}, b""
        if self.refusals and self.refusals[0][0] == host:
            return self.refusals.pop(0)[1:]
        if self.expired_token and authorization == f"Bearer {self.expired_token}":
            return 401, {"X-Error-Message": "The token has expired"}, b""
        if host == "storage":
            return self._content(self.files[name], wanted, {"ETag": '"the-storage-hosts-own"'})
        if request.path == f"/api/models/{REPOSITORY}/revision/main":
            return (
                200,
                {},
                json.dumps({"sha": COMMIT, "siblings": [{"rfilename": name} for name in self.files]}).encode(),
            )
        if not request.path.startswith(f"/{REPOSITORY}/resolve/"):
            return 401, {}, b""
        if self.token and authorization != f"Bearer {self.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if request.path.split("/")[4] not in ("main", COMMIT):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        headers = {"X-Repo-Commit": COMMIT}
        if name not in self.files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        body = self.files[name]
        etag = f'"{etag_of(name, body)}"'
        if is_large(name):
            location = f"{self.url('storage')}/{name}"
            return 302, headers | {"Location": location, "X-Linked-Etag": etag, "X-Linked-Size": len(body)}, b""
        if not request.path.endswith(f"/cached/{name}"):
            location = f"/{REPOSITORY}/resolve/{COMMIT}/cached/{name}"
            return 307, headers | {"Location": location, "X-Linked-Etag": etag}, b"moved"
        return self._content(body, wanted, headers | {"ETag": f"W/{etag}"})

    def _content(self, body, wanted, headers):
        if not wanted or not self.honours_ranges:
            return 200, headers, body
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted).groups()
        first, last = int(first), min(int(last or len(body)), len(body) - 1)
        return 206, headers | {"Content-Range": f"bytes {first}-{last}/{len(body)}"}, body[first : last + 1]


def put_in_cache(cache, name, source):
    """As if the folder `source` had been downloaded as the repository `name`. Returns the snapshot."""
    repository = cache / f"models--{name.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    return shutil.copytree(source, repository / "snapshots" / COMMIT)
