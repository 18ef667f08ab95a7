"""A checkpoint with the keys, shapes and dtypes of sentence-transformers/all-MiniLM-L6-v2.

Its values are seeded, so it needs no network, and making it needs no framework.
"""

import json
import math
import random
import struct
from array import array
from pathlib import Path

N_WORDS, N_POSITIONS, WIDTH, INNER_WIDTH, N_LAYERS, N_HEADS = 30522, 512, 384, 1536, 6, 12
POSITION_IDS = "embeddings.position_ids"

# Tables from a random byte to a float32's highest: for 0.5 to 2, and for ±0.008 to ±0.125.
_NEAR_ONE = bytes([0x3F] * 256)
_SMALL = bytes([0x3C, 0x3D, 0xBC, 0xBD] * 64)


def _shapes():
    """Of the float32 tensors."""
    weights = {"embeddings.LayerNorm": [WIDTH], "pooler.dense": [WIDTH, WIDTH]}
    for number in range(N_LAYERS):
        layer = f"encoder.layer.{number}"
        for name in "self.query", "self.key", "self.value", "output.dense":
            weights[f"{layer}.attention.{name}"] = [WIDTH, WIDTH]
        weights[f"{layer}.attention.output.LayerNorm"] = [WIDTH]
        weights[f"{layer}.intermediate.dense"] = [INNER_WIDTH, WIDTH]
        weights[f"{layer}.output.dense"] = [WIDTH, INNER_WIDTH]
        weights[f"{layer}.output.LayerNorm"] = [WIDTH]

    shapes = {f"{name}.weight": shape for name, shape in weights.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in weights.items()}
    for name, n_rows in ("word", N_WORDS), ("position", N_POSITIONS), ("token_type", 2):
        shapes[f"embeddings.{name}_embeddings.weight"] = [n_rows, WIDTH]
    return dict(sorted(shapes.items()))


class Checkpoint:
    """`tensors` maps each key to its dtype, its shape and its bytes."""

    def __init__(self):
        generator = random.Random(0)
        positions = bytearray(array("q", range(N_POSITIONS)))
        self.tensors = {POSITION_IDS: ("int64", [1, N_POSITIONS], positions)}
        for key, shape in _shapes().items():
            data = bytearray(generator.randbytes(4 * math.prod(shape)))
            table = _NEAR_ONE if key.endswith("LayerNorm.weight") else _SMALL
            data[3::4] = data[3::4].translate(table)
            self.tensors[key] = "float32", shape, data
        self.n_bytes = sum(len(data) for _, _, data in self.tensors.values())

    def save(self, path):
        header, end = {"__metadata__": {"format": "pt"}}, 0
        for key, (dtype, shape, data) in self.tensors.items():
            start, end = end, end + len(data)
            code = {"float32": "F32", "int64": "I64"}[dtype]
            header[key] = {"dtype": code, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with Path(path).open("wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            file.writelines(data for _, _, data in self.tensors.values())

    def to_torch(self, torch, device):
        """A state dict that owes nothing to tcopy."""
        return {
            key: torch.frombuffer(data, dtype=getattr(torch, dtype)).view(shape).to(device)
            for key, (dtype, shape, data) in self.tensors.items()
        }


def encode(torch, state, words):
    """The model's forward pass, which is BERT's. It gives the pooled output of each sentence."""
    functional = torch.nn.functional

    def dense(name, values):
        return functional.linear(values, state[f"{name}.weight"], state[f"{name}.bias"])

    def normalise(name, values):
        weight, bias = state[f"{name}.LayerNorm.weight"], state[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(values, [WIDTH], weight, bias, eps=1e-12)

    def attend(name, values):
        query, key, value = (
            dense(f"{name}.{role}", values).unflatten(2, (N_HEADS, -1)).transpose(1, 2)
            for role in ("query", "key", "value")
        )
        scores = query @ key.transpose(2, 3) / math.sqrt(WIDTH // N_HEADS)
        return (scores.softmax(3) @ value).transpose(1, 2).flatten(2)

    positions = state[POSITION_IDS][:, : words.shape[1]]
    hidden = state["embeddings.word_embeddings.weight"][words]
    hidden = hidden + state["embeddings.token_type_embeddings.weight"][0]
    hidden = hidden + state["embeddings.position_embeddings.weight"][positions]
    hidden = normalise("embeddings", hidden)
    for number in range(N_LAYERS):
        layer = f"encoder.layer.{number}"
        attended = attend(f"{layer}.attention.self", hidden)
        attended = dense(f"{layer}.attention.output.dense", attended)
        hidden = normalise(f"{layer}.attention.output", hidden + attended)
        inner = functional.gelu(dense(f"{layer}.intermediate.dense", hidden))
        hidden = normalise(f"{layer}.output", hidden + dense(f"{layer}.output.dense", inner))
    return dense("pooler.dense", hidden[:, 0]).tanh()
