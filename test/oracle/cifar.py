"""Trains resnet8 on a .tar.gz of CIFAR-10's binary form, and writes the accuracies to fixtures/cifar.json."""

import json
import sys
import tarfile

import numpy as np
import torch
import torch.nn.functional as F
from common import FIXTURES
from models import build

RECIPE = {"arch": "resnet8", "epochs": 3, "batchSize": 32, "lr": 0.05, "momentum": 0.9, "weightDecay": 5e-4}
SEEDS = [0, 1, 2]


def read(archive, prefix):
    names = sorted(name for name in archive.getnames() if name.split("/")[-1].startswith(prefix))
    records = np.concatenate([np.frombuffer(archive.extractfile(name).read(), np.uint8) for name in names])
    records = torch.from_numpy(records.reshape(-1, 3073))
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].long()


def accuracy(seed, train, test):
    torch.manual_seed(seed)
    pixels = train[0] / 255
    mean, deviation = pixels.mean((0, 2, 3), keepdim=True), pixels.std((0, 2, 3), keepdim=True)
    images = (pixels - mean) / deviation
    model = build(RECIPE["arch"], [32, 32, 3], 10)
    optimizer = torch.optim.SGD(model.parameters(), RECIPE["lr"], RECIPE["momentum"], weight_decay=RECIPE["weightDecay"])
    batches = [batch for _ in range(RECIPE["epochs"]) for batch in torch.randperm(len(images)).split(RECIPE["batchSize"])]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(model(images[batch]), train[1][batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return (model.eval()((test[0] / 255 - mean) / deviation).argmax(1) == test[1]).double().mean().item()


if __name__ == "__main__":
    with tarfile.open(sys.argv[1]) as archive:
        train, test = read(archive, "data_batch"), read(archive, "test_batch")
    result = {
        "pixelSum": train[0].sum().item(),
        "options": {**RECIPE, "schedule": "cosine", "normalize": True},
        "seeds": SEEDS,
        "accuracies": [accuracy(seed, train, test) for seed in SEEDS],
    }
    (FIXTURES / "cifar.json").write_text(json.dumps(result) + "\n")
