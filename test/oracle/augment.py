"""Writes fixtures/augment.json: torchvision's AutoAugment policy and operations, and a batch under erasing and mixup."""

import torch
import torchvision.transforms.functional as TF
from common import expectations, generate, write_fixture
from ops import first, last
from torchvision.transforms import AutoAugment, AutoAugmentPolicy, InterpolationMode
from torchvision.transforms.autoaugment import _apply_op

AUTO = AutoAugment(AutoAugmentPolicy.CIFAR10)
# torchvision truncates its blends to bytes, so one rounding can move a value by a whole level.
ALLOWED = 0.004


def ours(name):
    return {"Color": "colour", "AutoContrast": "autocontrast"}.get(name, name[0].lower() + name[1:])


def edit_case(name, shape):
    """One image for each magnitude that the policy uses, in each direction."""
    magnitudes = sorted({index or 0 for policy in AUTO.policies for op, _, index in policy if op == name})
    edits = [[index, sign] for index in magnitudes for sign in (-1, 1)]
    pixels = {"shape": [len(edits), *shape], "low": 30, "high": 230, "whole": True, "seed": 5}
    values, signed = AUTO._augmentation_space(10, shape[:2])[name]
    images = []
    for image, (index, sign) in zip(first(generate(pixels)).to(torch.uint8), edits):
        magnitude = (float(values[index]) if values.dim() else 0) * (sign if signed else 1)
        images.append(_apply_op(image, name, magnitude, InterpolationMode.NEAREST, [128.0] * shape[2]))
    expected = expectations(lambda dtype: {"y": last(torch.stack(images)).to(dtype) / 255})
    expected["y"]["allowed"] = ALLOWED
    return {"name": f"{name} on {'×'.join(map(str, shape))}", "operation": ours(name), "edits": edits, "pixels": pixels, "expected": expected}


def mixup_case():
    """Its draws are those that test/gpu/jobs/augment.js scripts: partners in reverse order, and each box at its far end."""
    pixels = {"shape": [5, 12, 10, 3], "low": 0, "high": 256, "whole": True, "seed": 6}
    labels, mean, deviation, share = [0, 3, 1, 1, 2], [0.4, 0.5, 0.6], [0.2, 0.3, 0.25], 0.3

    def compute(dtype):
        x = TF.normalize(TF.hflip(TF.crop(TF.pad(first(generate(pixels)).to(dtype) / 255, 4), 8, 8, 12, 10)), mean, deviation)
        x = TF.erase(x, 8, 6, 4, 4, 0)
        target = 0.9 * torch.nn.functional.one_hot(torch.tensor(labels)).to(dtype) + 0.1 / 4
        return {"images": last(share * x + (1 - share) * x.flip(0)), "targets": share * target + (1 - share) * target.flip(0)}

    return {"pixels": pixels, "labels": labels, "mean": mean, "deviation": deviation, "share": share, "expected": expectations(compute)}


if __name__ == "__main__":
    names = sorted({op for policy in AUTO.policies for op, *_ in policy})
    edits = [edit_case(name, [32, 30, 3]) for name in names] + [edit_case(name, [28, 28, 1]) for name in ("Color", "Contrast", "Equalize")]
    policy = [[[ours(op), chance, index or 0] for op, chance, index in stages] for stages in AUTO.policies]
    write_fixture("augment", [{"policy": policy}, mixup_case(), *edits])
