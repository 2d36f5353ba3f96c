"""Downloads from a mock hub, with and without TLS."""

import hashlib
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from running import MODELS, InFolder, error, report

MODEL = MODELS / "llama3-q4_0.gguf"
CONTENT = MODEL.read_bytes()
DIGEST = hashlib.sha256(CONTENT).hexdigest()
NAME = "hf:acme/tiny/tiny.gguf"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(CONTENT, 200)

    def do_GET(self):
        if "/tree/" in self.path:
            size = {"size": len(CONTENT)}
            entry = {"type": "file", "path": "tiny.gguf", "lfs": {"oid": DIGEST, **size}, **size}
            self.wfile.write(self.answer(json.dumps([entry]).encode(), 200))
            return
        first = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        self.server.offsets.append(first)
        span = {"Content-Range": f"bytes {first}-{len(CONTENT) - 1}/{len(CONTENT)}"}
        self.wfile.write(self.answer(CONTENT[first:], 206 if first else 200, span if first else {}))

    def answer(self, body, status, more=()):
        self.send_response(status)
        usual = {"X-Repo-Commit": self.server.commit, "ETag": f'"{DIGEST}"'}
        for name, value in {**usual, "Content-Length": len(body), **dict(more)}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class Downloads(InFolder):
    def start_hub(self, tls=None):
        self.hub = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        self.hub.commit = "a" * 40
        self.hub.offsets = []
        if tls:
            self.hub.socket = tls.wrap_socket(self.hub.socket, server_side=True)
        threading.Thread(target=self.hub.serve_forever).start()
        self.addCleanup(self.hub.shutdown)
        self.repository = self.folder / "models--acme--tiny"
        return {
            "HF_ENDPOINT": f"http{'s' if tls else ''}://localhost:{self.hub.server_port}",
            "HF_HUB_CACHE": self.folder,
            "NO_PROXY": "*",
            "no_proxy": "*",
            "CURL_CA_BUNDLE": "",
            "SSL_CERT_FILE": "",
        }

    def test_fills_the_cache_without_symbolic_links(self):
        variables = self.start_hub()
        self.assertEqual(self.logits_hash(NAME, **variables), self.logits_hash(MODEL))
        file = self.repository / "snapshots" / self.hub.commit / "tiny.gguf"
        self.assertFalse(file.is_symlink())
        self.assertEqual(file.read_bytes(), CONTENT)
        report("check", NAME, HF_HUB_OFFLINE="1", **variables)
        self.assertIn("acme/tiny", json.dumps(report("list", **variables)))

    def test_a_new_commit_shares_what_has_not_changed(self):
        variables = self.start_hub()
        for self.hub.commit in ("a" * 40, "b" * 40):
            report("pull", NAME, **variables)
        self.assertEqual(self.hub.offsets, [0])
        self.assertEqual([each.read_bytes() for each in self.folder.rglob("*.gguf")], [CONTENT] * 2)

    def test_resumes_and_starts_again_after_damage(self):
        variables = self.start_hub()
        (self.repository / "blobs").mkdir(parents=True)
        (self.repository / f"blobs/{DIGEST}.incomplete").write_bytes(bytes(1000))
        report("pull", NAME, **variables)
        self.assertEqual(self.hub.offsets, [1000, 0])
        self.assertEqual([each.name for each in (self.repository / "blobs").iterdir()], [DIGEST])

    def test_takes_a_url(self):
        variables = self.start_hub() | {"XDG_CACHE_HOME": self.folder}
        server = variables.pop("HF_ENDPOINT")
        for name in ("tiny.gguf", "tiny:q4.gguf", "aux.gguf", "COM1.gguf"):
            path = report("pull", f"{server}/files/{name}", **variables)["path"]
            self.assertEqual(path.endswith(name), name == "tiny.gguf", path)
            self.assertEqual(self.logits_hash(path), self.logits_hash(MODEL))

    def certificate(self, name):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        flags = f"-addext subjectAltName=DNS:localhost -keyout {name}.key -out {name}.pem"
        subprocess.run(
            f"{request} {flags}".split(), cwd=self.folder, capture_output=True, check=True
        )
        return self.folder / f"{name}.pem"

    def start_hub_with_tls(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate("hub"), self.folder / "hub.key")
        return self.start_hub(tls)

    def test_trusts_only_the_certificates_that_are_named(self):
        variables = self.start_hub_with_tls()
        refusal = error("pull", NAME, **variables | {"CURL_CA_BUNDLE": self.certificate("other")})
        self.assertIn("certificate", refusal["message"])
        report("pull", NAME, **variables | {"CURL_CA_BUNDLE": self.folder / "hub.pem"})
        self.assertEqual(self.hub.offsets, [0])

    def test_otherwise_trusts_only_those_of_the_system(self):
        self.assertIn("certificate", error("pull", NAME, **self.start_hub_with_tls())["message"])
