"""The child process that runs a local embedding model, with the lowest priority that there is.

Its argument is a model's name on Hugging Face, or a folder. Each line of input is a JSON list of texts, and
is answered by a line with their vectors. If the model cannot be loaded, the one line of output is the reason,
as a JSON string.
"""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

# The smallest and fastest first.
_WEIGHTS = (
    "onnx/model_quint8_avx2.onnx",
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
    "model.safetensors",
)
_MAX_TOKENS = 256


def _find(model: str, names: Sequence[str]) -> Path:
    """Return the first of these files that the model has. One that is here already needs no network."""
    from huggingface_hub import hf_hub_download

    problem: Exception = FileNotFoundError(f"it has no {' or '.join(names)}")
    if Path(model).is_dir():
        for name in names:
            if (file := Path(model, name)).exists():
                return file
        raise problem
    for is_offline in (True, False):
        for name in names:
            try:
                return Path(hf_hub_download(model, name, local_files_only=is_offline))
            except OSError as error:
                problem = error
    raise problem


def _encoder(model: str) -> Callable[[list[int]], Any]:
    """Load the function from a text's tokens to a vector for each of them."""
    if (weights := _find(model, _WEIGHTS)).suffix != ".onnx":
        from sika.knowledge.bert import Bert

        return Bert(weights, orjson.loads(_find(model, ["config.json"]).read_bytes()))
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def encode(ids: list[int]) -> Any:
        inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
        return session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0][0]

    return encode


def main() -> None:
    os.nice(19)
    with suppress(AttributeError, OSError):  # Only Linux can give a process nothing but idle time.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    try:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(_find(sys.argv[1], ["tokenizer.json"])))
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        encode = _encoder(sys.argv[1])
    except Exception as error:
        reason = "Sika's `search` extra is not installed" if isinstance(error, ImportError) else str(error)
        print(orjson.dumps(" ".join(reason.split())[:300]).decode())
        return
    for line in sys.stdin.buffer:
        vectors = [encode(tokenizer.encode(text).ids).mean(axis=0) for text in orjson.loads(line)]
        sys.stdout.buffer.write(
            orjson.dumps(vectors, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
        )
        sys.stdout.flush()


if __name__ == "__main__":
    main()
