"""A real nginx that runs deploy/nginx.conf on a free loopback port."""

import os
import re
import shutil
import subprocess

import pytest

from support.server import TESTS, free_port, wait_for_port

CONFIG = TESTS.parent / "deploy" / "nginx.conf"


class Nginx:
    def __init__(self, folder, upstream_ports, *, dev_server_port=None):
        """With `dev_server_port`, the web app is switched to it in the way that the file describes."""
        self._program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("nginx is not installed (Debian's nginx-light)")
        self.folder = folder / "nginx"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        changes = {
            r"listen 2026;": f"listen 127.0.0.1:{self.port};",
            r"server 127\.0\.0\.1:8001(.*;)": " ".join(rf"server 127.0.0.1:{p}\1" for p in upstream_ports),
            r"127\.0\.0\.1:3000;": f"127.0.0.1:{dev_server_port or free_port()};",
        }
        if dev_server_port:
            changes[r"(location / \{\s+proxy_pass http://)gateway"] = r"\1dev_server"
        text = CONFIG.read_text()
        for old, new in changes.items():
            text, count = re.subn(old, new, text)
            assert count == 1, f"{CONFIG} has {count} places that match {old}"
        (self.folder / "nginx.conf").write_text(text)

    def start(self):
        command = [self._program, "-p", self.folder, "-c", self.folder / "nginx.conf", "-g", "daemon off;"]
        with (self.folder / "error.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for_port(self.port, self.process)
        except AssertionError:
            raise AssertionError(f"nginx did not start:\n{self.log}") from None
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(30)

    @property
    def log(self):
        return (self.folder / "error.log").read_text()

    @property
    def access_log(self):
        return (self.folder / "access.log").read_text()
