"""A config.yaml as DeerFlow's users have it."""

from pathlib import Path

THEIRS = Path(__file__).with_suffix(".yaml").read_text()
LOCAL = "deerflow.sandbox.local:LocalSandboxProvider"
CONTAINER = "deerflow.community.aio_sandbox:AioSandboxProvider"
