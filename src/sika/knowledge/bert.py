"""Runs a BERT encoder with NumPy, for a model whose weights cannot be had as ONNX."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]
_WORDS = "embeddings.word_embeddings.weight"


class Bert:
    def __init__(self, weights: Path, config: dict[str, Any]) -> None:
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("it has no ONNX file, and is not a plain BERT model")
        self._config = config
        file: Any = safe_open(weights, "numpy")
        # The vocabulary is most of the file, so its rows are read only as they are needed.
        self._words = file.get_slice(_WORDS)
        self._weights = {name: file.get_tensor(name) for name in file.keys() if name != _WORDS}  # noqa: SIM118

    def __call__(self, token_ids: list[int]) -> Floats:
        """Return a vector for each token of one text."""
        hidden = np.concatenate([self._words[token : token + 1] for token in token_ids])
        hidden += self._weights["embeddings.position_embeddings.weight"][: len(hidden)]
        hidden = self._normalized(
            "embeddings", hidden + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attention(layer, hidden))
            hidden = self._normalized(f"{layer}.attention.output", hidden + attended)
            wide = self._linear(f"{layer}.intermediate.dense", hidden)
            wide *= 0.5 + 0.5 * np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide))  # GELU
            hidden = self._normalized(f"{layer}.output", hidden + self._linear(f"{layer}.output.dense", wide))
        return hidden

    def _attention(self, layer: str, hidden: Floats) -> Floats:
        by_head = (len(hidden), self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{layer}.attention.self.{part}", hidden).reshape(by_head).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[-1])
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed: Floats = (shares / shares.sum(-1, keepdims=True)) @ value
        return mixed.swapaxes(0, 1).reshape(hidden.shape)

    def _linear(self, name: str, given: Floats) -> Floats:
        result: Floats = given @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _normalized(self, name: str, given: Floats) -> Floats:
        centred = given - given.mean(-1, keepdims=True)
        scaled = centred / np.sqrt(
            (centred * centred).mean(-1, keepdims=True) + self._config["layer_norm_eps"]
        )
        result: Floats = (
            scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        )
        return result
