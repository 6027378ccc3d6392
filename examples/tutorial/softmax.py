"""An online softmax with a bug, for docs/tutorial.md. fix.patch fixes it."""

import numpy as np

BLOCK = 128


def softmax(x: np.ndarray, axis: int) -> np.ndarray:
    logits = x.astype(np.float32)
    top = np.full((len(x), 1), -np.inf, np.float32)
    total = np.zeros((len(x), 1), np.float32)
    for start in range(0, x.shape[1], BLOCK):
        block = logits[:, start : start + BLOCK]
        new_top = np.maximum(top, block.max(1, keepdims=True))
        total = total * np.exp(top - new_top) + np.exp(block - new_top).sum(1, keepdims=True)
        top = new_top
    return (np.exp(logits - top) / total).astype(x.dtype)


OPERATIONS = {"softmax": softmax}
SUPPORTS = {"dtypes": ["f16", "f32"], "ranks": [2], "axes": [-1], "max_size": 1024}
