"""Writes one small dataset as NumPy saves it in several ways, and half-precision tensors as PyTorch saves them."""

import numpy as np
import torch
from common import FIXTURES, generate
from safetensors.torch import save_file


def split(count, seed):
    images = generate({"shape": [count, 6, 5, 3], "low": 0, "high": 256, "whole": True, "seed": seed})
    return images.numpy().astype(np.uint8), np.arange(count) % 3


def save(name, images=lambda x: x, labels=lambda y: y, writer=np.savez_compressed):
    (x_train, y_train), (x_test, y_test) = split(8, 5), split(4, 6)
    arrays = {"x_train": images(x_train), "y_train": labels(y_train), "x_test": images(x_test), "y_test": labels(y_test)}
    writer(FIXTURES / f"{name}.npz", **arrays)


if __name__ == "__main__":
    save("plain", writer=np.savez)
    save("column-labels", labels=lambda y: y.astype(np.uint8)[:, None])
    save("fortran-big-endian", np.asfortranarray, lambda y: y.astype(">i4"))
    save("channels-first-floats", lambda x: (x.transpose(0, 3, 1, 2) / 255).astype(np.float32), lambda y: np.eye(3)[y])
    save("grey", lambda x: x[..., 0])
    save("standardised", lambda x: (x - x.mean()) / x.std())
    save("negative-labels", labels=lambda y: y - 1)
    values = torch.tensor([0, 1, -2.5, 2**-20, 49152])
    save_file({str(dtype): values.to(dtype) for dtype in (torch.half, torch.bfloat16, torch.double)}, FIXTURES / "dtypes.safetensors")
