"""A conda channel on loopback, which can misbehave as real ones do."""

import hashlib
import io
import json
import random
import tarfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CMDSTAN = {
    "bin/cmdstan/makefile": b"CMDSTAN_VERSION := 2.39.0\n",
    "bin/cmdstan/bin/stanc": random.Random(0).randbytes(300_000),
}


def package(index, files):
    paths = [
        {"_path": name, "path_type": "hardlink", "size_in_bytes": len(content)}
        | {"sha256": hashlib.sha256(content).hexdigest()}
        for name, content in files.items()
    ]
    about = {"info/index.json": index, "info/paths.json": {"paths": paths, "paths_version": 1}}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, content in (
            {k: json.dumps(v).encode() for k, v in about.items()} | files
        ).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def channel_files(libraries):
    """A CmdStan that needs many small packages, which arrive at once."""
    names = [f"library{number}" for number in range(libraries)]
    contents = {name: {f"lib/{name}": name.encode()} for name in [*names, "clangxx"]}
    files, records = {}, {}
    for name, content in (contents | {"cmdstan": CMDSTAN}).items():
        index = {"name": name, "version": "2.39.0", "build": "0", "build_number": 0}
        index |= {"subdir": "noarch", "depends": names if name == "cmdstan" else []}
        archive = files[f"{name}-2.39.0-0.tar.bz2"] = package(index, content)
        records[f"{name}-2.39.0-0.tar.bz2"] = index | {
            "size": len(archive),
            "sha256": hashlib.sha256(archive).hexdigest(),
        }
    return files | {"repodata.json": json.dumps({"packages": records}).encode()}


class Channel(ThreadingHTTPServer):
    """`faults` lists, by file name, what goes wrong in its first downloads."""

    def __init__(self, faults=None, libraries=3):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults = channel_files(libraries), faults or {}
        self.downloads, self.closing = Counter(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/channel"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that gives up is expected


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.answer()

    def answer(self):
        channel, (folder, name) = self.server, self.path.split("/")[-2:]
        if folder != "noarch" or name not in channel.files:
            return self.send_error(404)
        content, fault = channel.files[name], None
        if self.command == "GET":
            fault = dict(enumerate(channel.faults.get(name, []))).get(channel.downloads[name])
            channel.downloads[name] += 1
        if fault == "503":
            return self.send_error(503)
        if fault == "silence":
            return channel.closing.wait(120)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.send(content, fault)

    def send(self, content, fault):
        if fault == "trickle":
            piece = len(content) // 20 + 1
            for start in range(0, len(content), piece):
                self.wfile.write(content[start : start + piece])
                time.sleep(0.25)
            return
        self.wfile.write(content[: len(content) // 2] if fault else content)
        if fault == "stall":
            self.server.closing.wait(120)

    def log_message(self, *_):
        pass
