"""Writes fixtures/split.json: two rounds of FedGKT and of FedDCT in plain PyTorch, with unshuffled data."""

import copy
import itertools
import math

import torch
import torch.nn.functional as F
from common import expectations, generate, write_fixture
from models import CifarResNet
from ops import first
from torch import nn
from torchvision.models.resnet import BasicBlock
from training import Problem

SHAPE, SAMPLES, ROUNDS, BATCH = [12, 12, 1], 24, 2, 4
OPTIONS = {"arch": "resnet8_tiny", "numClasses": 10, "rounds": ROUNDS, "batchSize": BATCH, "lr": 0.02, "nesterov": True}


def tiny(width=8):
    return CifarResNet(1, 10, BasicBlock, 1, stem=width, width=width, stem_stride=2)


def sgd(parameters, lr, decay):
    return torch.optim.SGD(parameters, lr, momentum=0.9, nesterov=True, weight_decay=decay)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def data_of(problem, dtype):
    return first(generate(problem.specs["images"])).contiguous().to(dtype) / 255, generate(problem.specs["labels"]).long()


def results(problem, model, test_loss):
    state = model.state_dict()
    return {**{name: state[name].double() - start.double() for name, start in problem.start.items()}, "testLoss": test_loss}


class Client(nn.Module):
    def __init__(self):
        super().__init__()
        whole = tiny()
        self.conv1, self.bn1, self.layer1, self.fc = whole.conv1, whole.bn1, whole.layer1, nn.Linear(8, 10)

    def forward(self, x):
        features = F.relu(self.bn1(self.conv1(x)))
        return features, self.fc(self.layer1(features).mean((2, 3)))


class Server(nn.Module):
    def __init__(self):
        super().__init__()
        whole = tiny()
        self.layer1, self.layer2, self.layer3, self.fc = whole.layer1, whole.layer2, whole.layer3, whole.fc

    def forward(self, features):
        return self.fc(self.layer3(self.layer2(self.layer1(features))).mean((2, 3)))


def distil(student, teacher, t):
    return t * t * F.kl_div(F.log_softmax(student / t, 1), F.softmax(teacher / t, 1) + 1e-7, reduction="batchmean")


def gkt_case(name, **chosen):
    """Unlike Shoal, it holds every feature of a round."""
    o = {"temperature": 3, "clientKdWeight": 1, "serverKdWeight": 0, "serverEpochs": 1, "serverOrder": "mixed", **chosen}
    shards = [list(range(19, 24)), list(range(0, 19, 3)), [i for i in range(19) if i % 3]]
    pair = nn.ModuleDict({"server": Server(), "clients": nn.ModuleList(Client() for _ in shards)})
    problem = Problem(pair, SHAPE, 10, SAMPLES)
    if o["serverOrder"] == "mixed":
        spread = sorted(((i + 0.5) / len(shard), k, sample) for k, shard in enumerate(shards) for i, sample in enumerate(shard))
        server_batches = torch.tensor([sample for *_, sample in spread]).split(BATCH)
    else:
        server_batches = [batch for shard in shards for batch in torch.tensor(shard).split(BATCH)]

    def compute(dtype):
        model, (images, labels) = problem.model(dtype), data_of(problem, dtype)
        optimizers = [sgd(client.parameters(), OPTIONS["lr"], 5e-4) for client in model.clients]
        server_optimizer = sgd(model.server.parameters(), 0.01, 5e-4)
        answers = {}
        for _ in range(ROUNDS):
            uploads = {}
            for client, optimizer, shard in zip(model.clients, optimizers, shards):
                for batch in torch.tensor(shard).split(BATCH):
                    logits = client.train()(images[batch])[1]
                    loss = F.cross_entropy(logits, labels[batch])
                    if answers:
                        teacher = torch.stack([answers[i] for i in batch.tolist()])
                        loss = loss + o["clientKdWeight"] * distil(logits, teacher, o["temperature"])
                    descend(optimizer, loss)
                with torch.no_grad():
                    uploads |= zip(shard, zip(*client.eval()(images[shard])))
            for batch in list(server_batches) * o["serverEpochs"]:
                features, teacher = map(torch.stack, zip(*(uploads[i] for i in batch.tolist())))
                logits = model.server(features)
                loss = F.cross_entropy(logits, labels[batch]) + o["serverKdWeight"] * distil(logits, teacher, o["temperature"])
                descend(server_optimizer, loss)
                answers |= zip(batch.tolist(), logits.detach())
        model.eval()
        losses = [F.cross_entropy(model.server(client(images)[0]), labels) for client in model.clients]
        return results(problem, model, sum(losses) / len(losses))

    options = {**OPTIONS, "algorithm": "fedgkt", "serverLr": 0.01, "schedule": "constant", "weightDecay": 5e-4, **chosen}
    return {"name": name, "command": "federate", "options": options, "shards": shards, **problem.specs, "expected": expectations(compute)}


def entropy(p):
    return -(p * p.log()).sum(1)


def disagreement(kind, outputs):
    p = [F.softmax(logits, 1) for logits in outputs]
    if kind == "js_divergence":
        return (entropy(sum(p) / len(p)) - sum(map(entropy, p)) / len(p)).mean()
    pairs = itertools.permutations(p, 2)
    return sum(F.kl_div(student.log(), teacher.detach(), reduction="batchmean") for student, teacher in pairs) / (len(p) - 1)


def dct_case(name, parts, sizes, **chosen):
    o = {"cotLossChoose": "js_divergence", "cotWeight": 2, "cotWeightWarmUpEpochs": 2, "labelSmoothing": 0, **chosen}
    shards = [part.tolist() for part in torch.arange(SAMPLES).split(sizes)]
    clusters = [shards[at : at + parts] for at in range(0, len(shards), parts)]
    ensemble = nn.ModuleDict({"models": nn.ModuleList(tiny(math.ceil(8 / math.sqrt(parts))) for _ in range(parts))})
    problem = Problem(ensemble, SHAPE, 10, SAMPLES)
    decay = 0.05 * (math.exp(1 / parts - 1) if o.get("divWd") else 1)

    def groups(model):
        spared = lambda name: name.endswith("bias") and not o.get("wdAll", True)
        return [{"params": [p], "weight_decay": 0 if spared(name) else decay} for name, p in model.named_parameters()]

    def compute(dtype):
        server, (images, labels) = problem.model(dtype), data_of(problem, dtype)
        slots = [copy.deepcopy(server) for _ in clusters]
        optimizers = [sgd(groups(slot), OPTIONS["lr"], decay) for slot in slots]
        for done in range(ROUNDS):
            weight = max(o["cotWeight"] * done / o["cotWeightWarmUpEpochs"], 0.005)
            for slot, optimizer, cluster in zip(slots, optimizers, clusters):
                slot.load_state_dict(server.state_dict())
                for batch in (batch for shard in cluster for batch in torch.tensor(shard).split(BATCH)):
                    outputs = [branch(images[batch]) for branch in slot.models]
                    loss = sum(F.cross_entropy(logits, labels[batch], label_smoothing=o["labelSmoothing"]) for logits in outputs)
                    descend(optimizer, loss + weight * disagreement(o["cotLossChoose"], outputs))
            server.load_state_dict({key: sum(slot.state_dict()[key] for slot in slots) / len(slots) for key in problem.start}, False)
        votes = torch.stack([branch(images) for branch in server.eval().models])
        votes = votes.softmax(2) if o.get("ensembledAfterSoftmax") else votes
        vote = votes.amax(0) if o.get("maxEnsemble") else votes.mean(0)
        return results(problem, server, F.cross_entropy(vote.log() if o.get("ensembledAfterSoftmax") else vote, labels))

    options = {**OPTIONS, "algorithm": "feddct", "splitFactor": parts, "fixedCluster": True, "weightDecay": 0.05, **o}
    return {"name": name, "command": "federate", "options": options, "shards": shards, **problem.specs, "expected": expectations(compute)}


if __name__ == "__main__":
    both_ways = {"serverOrder": "by-client", "serverKdWeight": 0.7, "clientKdWeight": 0.4, "temperature": 2, "serverEpochs": 2}
    others = {"cotLossChoose": "kl_seperate", "labelSmoothing": 0.1, "wdAll": False, "divWd": True}
    write_fixture(
        "split",
        [
            gkt_case("FedGKT"),
            gkt_case("FedGKT in the reference's order, distilling both ways", **both_ways),
            dct_case("FedDCT", 2, [4, 6, 8, 6]),
            dct_case("FedDCT with its other options", 4, [6, 6, 4, 8], ensembledAfterSoftmax=True, maxEnsemble=True, **others),
        ],
    )
