"""Inputs, digests and tolerances that the oracle scripts share. test/support/numbers.js mirrors the first two."""

import base64
import json
import math
from pathlib import Path

import numpy as np
import torch

FIXTURES = Path(__file__).parent / "fixtures"
BUCKETS = 127


def uniform(count, seed):
    """Values in [0, 1) from an integer hash, so that a fixture need not store its inputs."""
    x = (np.arange(count, dtype=np.uint64) + np.uint64(seed * 0x9E3779B9 % 2**32)).astype(np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ (x >> np.uint32(shift))) * np.uint32(factor)
    return ((x ^ (x >> np.uint32(16))) >> np.uint32(8)) / 2**24


def generate(spec):
    values = spec["low"] + (spec["high"] - spec["low"]) * uniform(math.prod(spec["shape"]), spec["seed"])
    values = np.floor(values) if spec.get("whole") else values
    return torch.from_numpy(values.astype(np.float32).reshape(spec["shape"]))


def digest(tensor):
    """A count sketch: every value, with a random sign, goes into one bucket. It keeps L2 distances, at a fixed size."""
    values = tensor.detach().double().numpy().ravel()
    signs = np.where(uniform(len(values), 1) < 0.5, -1, 1)
    return np.bincount(np.arange(len(values)) % BUCKETS, values * signs)


def expectations(compute):
    """Runs compute(dtype) in float64 for the answers, and in float32 for the error that PyTorch itself makes."""
    exact, single = compute(torch.float64), compute(torch.float32)
    expected = {}
    for name, tensor in exact.items():
        answer = digest(tensor)
        own_error = np.linalg.norm(digest(single[name]) - answer) / (np.linalg.norm(answer) or 1)
        expected[name] = {
            "digest": base64.b64encode(answer.astype("<f4").tobytes()).decode(),
            "allowed": float(f"{max(1e-4, 10 * own_error):.3g}"),
        }
    return expected


def write_fixture(name, cases):
    lines = ",\n".join(json.dumps(case, separators=(",", ":"), ensure_ascii=False) for case in cases)
    (FIXTURES / f"{name}.json").write_text(f"[\n{lines}\n]\n")
