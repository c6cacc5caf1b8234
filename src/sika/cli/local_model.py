"""Runs an open model in a child process, for people who have no API key."""

import ctypes
import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sika.config.settings import ModelSettings
from sika.errors import SetupError, install_command

DEFAULT_MODEL = "Qwen/Qwen3-1.7B"

_NEEDED_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_PR_SET_PDEATHSIG = 1
# Reading a long prompt on a CPU takes minutes.
_SILENCE_SECONDS = 900


@contextmanager
def running(model_id: str | None) -> Iterator[ModelSettings]:
    """Downloads the model and serves it on loopback for the length of the block. Yields its settings."""
    model_id = model_id or DEFAULT_MODEL
    if not (find_spec("transformers") and find_spec("torch")):
        install = install_command("local")
        raise SetupError(f"--local-model needs an extra. Run `make serve-local`, or: {install}")
    folder = _download(model_id)
    supports_tools = _takes_tools(folder)
    if not supports_tools:
        print(f"{model_id} cannot call tools, so the agent will only chat.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    print(f"Loading {model_id} ...", flush=True)
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve"]
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port), "--", model_id],
        stdin=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl+C must not take the model from runs that are draining.
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    ) as child:
        try:
            _wait_until_listening(child, port, model_id)
            yield ModelSettings.model_validate(
                {
                    "name": "local",
                    "display_name": model_id,
                    "model": model_id,
                    "base_url": f"http://127.0.0.1:{port}/v1",
                    "api_key": "unused",
                    "supports_tools": supports_tools,
                    "context_window": _context_window(folder),
                    "served_by": "compatible",
                    "stream_chunk_timeout": _SILENCE_SECONDS,
                }
            )
        finally:
            child.kill()


def _download(model_id: str) -> Path:
    """Downloads the model in the foreground, where progress bars show. A cached one needs no network."""
    from huggingface_hub import snapshot_download

    if Path(model_id).is_dir():
        return Path(model_id)
    try:
        return Path(snapshot_download(model_id, allow_patterns=_NEEDED_FILES))
    except Exception as error:
        raise SetupError(f"Cannot download {model_id} from Hugging Face: {error}") from error


def _takes_tools(folder: Path) -> bool:
    """Whether the chat template mentions tools. One that does not drops them from the prompt."""
    patterns = ("**/*.jinja", "chat_template.json", "tokenizer_config.json")
    return any(b"tools" in template.read_bytes() for pattern in patterns for template in folder.glob(pattern))


def _context_window(folder: Path) -> int | None:
    """Reads the model's window: `transformers serve` takes any prompt, and a longer one yields nonsense."""
    config = json.loads((folder / "config.json").read_bytes())
    window: int | None = config.get("text_config", config).get("max_position_embeddings")
    return window


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _wait_until_listening(child: subprocess.Popen[bytes], port: int, model_id: str) -> None:
    while child.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise SetupError(f"`transformers serve` could not load {model_id}. Its output is above.")
