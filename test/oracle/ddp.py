"""Writes fixtures/ddp.json: five steps of real DistributedDataParallel over Gloo, one process for each rank."""

import contextlib
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from common import expectations, write_fixture
from ops import make_optimizer
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler
from training import SGD, Problem, train_case

SHAPE, BATCH, STEPS = [12, 12, 1], 4, 5


def train(problem, dtype, samples, accumulate, sampler):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model = problem.model(dtype)
    # Under join, PyTorch takes the buffers of the highest rank with samples, and Shoal those of the lowest.
    ddp = DistributedDataParallel(model, broadcast_buffers=sampler != "uneven")
    optimizer = make_optimizer(ddp.parameters(), **SGD)
    own = range(rank, samples, ranks) if sampler == "uneven" else DistributedSampler(range(samples), shuffle=False, drop_last=sampler == "drop")
    batches = torch.tensor(list(own)).split(BATCH * accumulate)
    with ddp.join(enable=sampler == "uneven"):
        for batch in (batches * (1 if sampler == "uneven" else STEPS))[:STEPS]:
            optimizer.zero_grad()
            for index, part in enumerate(batch.chunk(accumulate)):
                with ddp.no_sync() if index < accumulate - 1 else contextlib.nullcontext():
                    (problem.loss(ddp, part) / accumulate).backward()
            optimizer.step()
    return problem.results(model)


def run_rank(rank, ranks, folder, samples, *settings):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    problem = Problem("resnet8_tiny", SHAPE, 10, samples)
    expected = expectations(lambda dtype: train(problem, dtype, samples, *settings))
    if rank == 0:
        torch.save({**problem.specs, "expected": expected}, f"{folder}/result")
    dist.destroy_process_group()


def case(name, ranks, samples, accumulate=1, sampler="pad", **options):
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(run_rank, (ranks, folder, samples, accumulate, sampler), ranks, start_method="fork")
        result = torch.load(f"{folder}/result")
    options |= {"arch": "resnet8_tiny", "numClasses": 10, "batchSize": BATCH, "steps": STEPS, "ranks": ranks, **SGD}
    return {"name": name, "command": "train", "options": {**options, "accumulate": accumulate, "sampler": sampler}, **result}


if __name__ == "__main__":
    cases = [
        case("two ranks", 2, 21),
        case("three ranks over TCP, in a ring of small buckets", 3, 31, backend="tcp", allreduce="ring", bucketSize=0.01),
        case("four ranks on two nodes, dropping what is left over", 4, 35, sampler="drop", allreduce="hierarchical", nodes=2),
        case("two ranks that accumulate", 2, 32, accumulate=2, bucketSize=0.01),
        case("three ranks, of which two run out of samples", 3, 49, sampler="uneven", allreduce="tree"),
    ]
    # PyTorch synchronises batch norm only on GPUs, so that is checked against one rank with the whole batch.
    write_fixture("ddp", [*cases, train_case("one rank on the combined batch", "resnet8_tiny", SHAPE, 36, 12, STEPS)])
