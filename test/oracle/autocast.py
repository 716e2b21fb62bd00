"""Writes fixtures/autocast.json: how far PyTorch's own f16 gradients of resnet8_tiny are from its f32 ones."""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import FIXTURES
from models import build

LOSS_SCALE = 8192


def relative_error(seed, images, labels):
    torch.manual_seed(seed)
    model, gradients = build("resnet8_tiny", [28, 28, 1], 10), []
    for half in (False, True):
        model.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=half):
            loss = F.cross_entropy(model(images), labels)
        (LOSS_SCALE * loss).backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
    return round(((gradients[1] - gradients[0]).norm() / gradients[0].norm()).item(), 4)


if __name__ == "__main__":
    sample = np.load(Path(__file__).parents[2] / "public/fashion-mnist/sample.npz")
    images, labels = torch.tensor(sample["x_train"][:32])[:, None] / 255, torch.tensor(sample["y_train"][:32]).long()
    errors = [relative_error(seed, images, labels) for seed in range(3)]
    (FIXTURES / "autocast.json").write_text(json.dumps({"errors": errors}) + "\n")
