"""What can be checked of the container files with no container engine."""

import subprocess
import sys

from ruamel.yaml import YAML
from support.server import TESTS

from sika.config.document import ConfigDocument

ROOT = TESTS.parent
TRY_SANDBOX = """
import socket
from sika.config.locations import Locations
from sika.config.middleware import SandboxSettings
from sika.sandbox.sandbox import Sandbox

print(Sandbox(SandboxSettings(), Locations.find()).problem)
socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET)
"""


def test_the_seccomp_profile_lets_the_sandbox_work_and_is_in_force(bubblewrap):
    confined = [sys.executable, "-m", "support.seccomp", ROOT / "deploy" / "seccomp.json"]
    result = subprocess.run(
        [*confined, sys.executable, "-c", TRY_SANDBOX], cwd=TESTS, capture_output=True, text=True
    )
    assert result.stdout == "None\n", result.stderr
    assert "Operation not permitted" in result.stderr


def test_the_cluster_config_fits_its_compose_file():
    services = YAML().load(ROOT / "compose.cluster.yaml")["services"]
    environment = dict(services["gateway"]["environment"]) | {"SIKA_PUBLIC_URL": "http://localhost"}
    path = ROOT / "deploy" / "cluster.config.yaml"
    document = ConfigDocument(path, path.read_bytes())
    settings = document.settings({name: str(value) for name, value in environment.items()})
    assert (settings.is_cluster, document.unused) == (True, [])
    proxy = services["nginx"]["networks"]["default"]["ipv4_address"]
    assert [*map(str, settings.server.trusted_proxies)] == [f"{proxy}/32"]
