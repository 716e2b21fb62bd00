"""Writes fixtures/federated.json: two rounds of each algorithm whose clients train in their own way, in plain PyTorch."""

import copy

import torch
from common import expectations, write_fixture
from ops import make_optimizer
from training import SGD, Problem

SHARDS = [list(range(0, 4)), list(range(4, 12)), list(range(12, 24))]
SHARES = [len(shard) / 24 for shard in SHARDS]
ROUNDS, EPOCHS, BATCH = 2, 2, 4
RECIPE = {**SGD, "lr": 0.01}
MU, CLIP = 2.0, 0.05


def flat(tensors):
    return torch.cat([tensor.detach().ravel() for tensor in tensors])


def statistics(model):
    return [buffer for name, buffer in model.named_buffers() if "running" in name]


def assign(tensors, values):
    tensors = list(tensors)
    for tensor, part in zip(tensors, values.split([tensor.numel() for tensor in tensors])):
        tensor.data.copy_(part.view_as(tensor))


def mean(values):
    return sum(share * value for share, value in zip(SHARES, values))


def train(problem, server, shard, extra_loss=lambda weights: 0, whole=False):
    """Returns the trained copy, and how many times its steps applied a gradient (FedNova's ‖a‖₁)."""
    client = copy.deepcopy(server)
    optimizer = make_optimizer(client.parameters(), **RECIPE)
    batches = [shard] if whole else torch.tensor(shard).split(BATCH) * EPOCHS
    for indices in batches:
        optimizer.zero_grad()
        weights = torch.cat([parameter.ravel() for parameter in client.parameters()])
        (problem.loss(client, indices) + extra_loss(weights)).backward()
        optimizer.step()
    rho, steps = RECIPE["momentum"], len(batches)
    return client, (steps - rho * (1 - rho**steps) / (1 - rho)) / (1 - rho)


def run(algorithm, problem, dtype):
    server = problem.model(dtype)
    c, own_c = 0, [0] * len(SHARDS)
    for _ in range(ROUNDS):
        w = flat(server.parameters())
        clients = []
        for k, shard in enumerate(SHARDS):
            extra_losses = {
                "fedprox": lambda weights: MU / 2 * ((weights - w) ** 2).sum(),
                "scaffold": lambda weights: ((c - own_c[k]) * weights).sum(),
            }
            clients.append(train(problem, server, shard, extra_losses.get(algorithm, lambda _: 0), algorithm == "fedsgd"))
        deltas, lengths = [flat(client.parameters()) - w for client, _ in clients], [length for _, length in clients]
        step = mean(deltas)
        if algorithm == "fednova":
            step = mean(lengths) * mean([delta / length for delta, length in zip(deltas, lengths)])
        if algorithm == "scaffold":
            own_c = [old - c - delta / (length * RECIPE["lr"]) for old, delta, length in zip(own_c, deltas, lengths)]
            c = mean(own_c)
        if algorithm == "clipped":
            step = sum(delta * min(1, CLIP / delta.norm()) for delta in deltas) / len(deltas)
        else:
            assign(statistics(server), mean([flat(statistics(client)) for client, _ in clients]))
        assign(server.parameters(), w + step)
    return problem.results(server)


def case(name, algorithm, **more):
    problem = Problem("resnet8_tiny", [12, 12, 1], 10, 24, group_norm=algorithm == "clipped")
    options = {"arch": "resnet8_tiny", "numClasses": 10, "rounds": ROUNDS, "algorithm": algorithm, **RECIPE, **more}
    options |= {} if algorithm == "fedsgd" else {"batchSize": BATCH, "localEpochs": EPOCHS}
    expected = expectations(lambda dtype: run(algorithm, problem, dtype))
    options["algorithm"] = "fedavg" if algorithm == "clipped" else algorithm
    return {"name": name, "command": "federate", "options": options, "shards": SHARDS, **problem.specs, "expected": expected}


if __name__ == "__main__":
    cases = [case("FedProx", "fedprox", mu=MU), case("SCAFFOLD", "scaffold"), case("FedNova", "fednova"), case("FedSGD", "fedsgd")]
    write_fixture("federated", [*cases, case("Clipped updates with group norm", "clipped", dpClip=CLIP, dpNoise=0)])
