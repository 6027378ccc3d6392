import numpy as np
import ulpwise_gpu
from softmax import softmax

test_conformance = ulpwise_gpu.tests("softmax.py", "softmax")


def test_left_padding():
    x = np.random.default_rng(0).normal(size=(4, 1000)).astype(np.float16)
    x[:, :300] = -np.inf
    ulpwise_gpu.assert_conforms("softmax", x, -1, result=softmax(x, -1))
