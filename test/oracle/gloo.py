"""Prints the median milliseconds of a two-rank Gloo allreduce, for `npm run bench`. Its argument is JSON: [[length, repeats], …]."""

import json
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def median_ms(length, repeats):
    values, times = torch.zeros(length), []
    for _ in range(2 * repeats):
        dist.barrier()
        began = time.perf_counter()
        dist.all_reduce(values)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[repeats:])


def run_rank(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    medians = [median_ms(*size) for size in json.loads(sys.argv[1])]
    if rank == 0:
        print(json.dumps(medians), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(run_rank, (folder,), 2, start_method="fork")
