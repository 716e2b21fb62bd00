"""Writes public/fashion-mnist/sample.npz from a folder of Fashion-MNIST's IDX files, and prints what it holds."""

import gzip
import sys
from pathlib import Path

import numpy as np


def read(name, header, shape):
    values = np.frombuffer(gzip.decompress((Path(sys.argv[1]) / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
    return values[: np.prod(shape)].reshape(shape)


if __name__ == "__main__":
    arrays = {}
    for split, prefix, count in (("train", "train", 6000), ("test", "t10k", 1000)):
        arrays[f"x_{split}"] = read(f"{prefix}-images-idx3", 16, (count, 28, 28))
        arrays[f"y_{split}"] = read(f"{prefix}-labels-idx1", 8, (count,))
    np.savez_compressed(Path(__file__).parents[2] / "public/fashion-mnist/sample.npz", **arrays)
    print({name: int(values.sum(dtype=np.int64)) for name, values in arrays.items()})
