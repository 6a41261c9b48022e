"""Attention in its standard and fused forms, and rotary embeddings."""

from typing import Any

import numpy as np

from .cases import Cases, Stored


def lengths(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


def angles(c: Cases, pairs: int) -> list[Stored]:
    turns = c.floats(8, pairs)
    return [Stored(np.cos(turns)), Stored(np.sin(turns))]


def standard(c: Cases) -> None:
    heads = c.floats(2, 4, 3, 4), c.floats(2, 2, 3, 4), c.floats(2, 2, 3, 2)
    past = c.floats(2, 2, 2, 4), c.floats(2, 2, 2, 2)
    c.op("Attention", *heads, c.floats(3, 5), *past, is_causal=1, results=3)
    hiding = np.array([[True, False, True], [False] * 3, [True] * 3])
    c.op("Attention", *heads, hiding, scale=0.3, reference=True)
    c.op("Attention", *heads, None, None, None, np.array([3, 2]), is_causal=1, reference=True)
    c.op("Attention", *heads, left_window_size=1, right_window_size=0, opset=25, reference=True)
    for mode in (1, 2, 3):
        shown = {"qk_matmul_output_mode": mode, "results": 4, "reference": True}
        c.op("Attention", *heads, c.floats(3, 4), *past, softcap=1.5, **shown)
    flat = c.floats(2, 3, 8), c.floats(2, 5, 4), c.floats(2, 5, 6)
    c.op("Attention", *flat, q_num_heads=2, kv_num_heads=1)
    c.text(
        "FlexAttention",
        """(float[2, 4, 3, 4] q, float[2, 2, 3, 4] k, float[2, 2, 3, 2] v) => (float[] y) {
            y = ai.onnx.preview.FlexAttention (q, k, v) <
                score_mod = scores (float[] a) => (float[] b) { b = Relu (a) },
                prob_mod = weights (float[] c) => (float[] d) { d = Sqrt (c) }
            >
        }""",
        opset=26,
        reference=True,
        **dict(zip("qkv", heads)),
    )
    places = c.integers(0, 8, 2, 3)
    c.op("RotaryEmbedding", heads[0], *angles(c, 2), places, interleaved=1)
    c.op("RotaryEmbedding", flat[0], *angles(c, 2), places, num_heads=1, rotary_embedding_dim=4)
    c.op("RotaryEmbedding", heads[0], c.floats(2, 3, 2), c.floats(2, 3, 2))


def linear(c: Cases) -> None:
    newest = {"opset": 29, "reference": True, "kv_num_heads": 2}
    keys, decay, rate = c.floats(2, 3, 4) / 2, c.floats(2, 3, 4, high=0), c.floats(2, 3, 1, low=0)
    operands = c.floats(2, 3, 8), keys, c.floats(2, 3, 6), c.floats(2, 2, 2, 3), decay, rate
    c.op("LinearAttention", *operands, q_num_heads=4, results=3, **newest)
    plain = {"update_rule": "linear", "q_num_heads": 2, "v_num_heads": 4, "results": 2}
    c.op("LinearAttention", keys * 3, keys, c.floats(2, 3, 8), **plain, **newest)


def projecting(c: Cases) -> None:
    name, operands = "com.microsoft.Attention", (c.floats(2, 3, 4), c.weights(4, 12), c.weights(12))
    raw = np.array([[1, 1, 0], [0, 1, 1]], np.int32)
    for mask in (None, lengths(3, 2), lengths(3, 2, 1, 0), raw, np.stack([raw[[0, 1, 1]]] * 2)):
        c.op(name, *operands, mask, num_heads=2)
    c.op(name, *operands, None, c.floats(2, 2, 2, 2, 2), num_heads=2, unidirectional=1, results=2)
    uneven = {"qkv_hidden_sizes": [2, 2, 8], "scale": 0.4}
    c.op(name, *operands, None, None, c.floats(1, 2, 3, 3), num_heads=2, **uneven)

    name, flat = "com.microsoft.MultiHeadAttention", c.floats(3, 2, 3, 4)
    c.op(name, *flat, c.weights(12), raw, c.floats(2, 1, 3, 3), num_heads=2)
    past = c.floats(2, 2, 2, 4, 2)
    c.op(name, *flat, None, None, None, *past, num_heads=2, unidirectional=1, results=3)
    c.op(name, flat[0], *past, None, lengths(4, 2), num_heads=2)


def grouped(c: Cases) -> None:
    name, counts = "com.microsoft.GroupQueryAttention", {"num_heads": 2, "kv_num_heads": 1}

    def total(length: int) -> Stored:
        return Stored(np.array(length, np.int32))

    prompt = c.floats(1, 4, 32), c.floats(1, 4, 16), c.floats(1, 4, 16)
    empty = c.floats(2, 1, 1, 0, 16)
    variants: list[dict[str, Any]] = [
        {},
        {"local_window_size": 2},
        {"softcap": 1.0, "smooth_softmax": 1},
    ]
    for settings in variants:
        c.op(name, *prompt, *empty, lengths(3), total(4), results=3, **counts, **settings)
    step, past = (
        (c.floats(2, 1, 32), c.floats(2, 1, 16), c.floats(2, 1, 16)),
        c.floats(2, 2, 1, 3, 16),
    )
    turning = {"do_rotary": 1, "results": 3, **counts}
    c.op(name, *step, *past, lengths(3, 3), total(4), *angles(c, 8), **turning)
    packed = np.concatenate(step, 2), None, None
    extras = np.array([[5], [2]]), c.floats(2, 1, 1, 4), c.weights(2)
    operands = *packed, *past, lengths(3, 3), total(4), *angles(c, 8), *extras
    c.op(name, *operands, rotary_interleaved=1, **turning)
    # Examples of two lengths, in a cache with room to spare. Only the attention is defined.
    c.text(
        name,
        """(float[2, 1, 32] q, float[2, 1, 16] k, float[2, 1, 6, 16] past, int32[2] last, int32 total)
            => (float[2, 1, 32] y) {
            y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
                (q, k, k, past, past, last, total)
        }""",
        q=step[0],
        k=step[1],
        past=c.floats(2, 1, 6, 16),
        last=lengths(1, 3),
        total=np.array(4, np.int32),
    )
    name = "com.microsoft.RotaryEmbedding"
    c.op(name, c.floats(2, 3, 8), np.array([2]), *angles(c, 2))
    partial = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": 1}
    c.op(name, c.floats(2, 2, 3, 6), c.integers(0, 8, 2, 3), *angles(c, 2), **partial)


def add(c: Cases) -> None:
    for family in (standard, linear, projecting, grouped):
        family(c)
