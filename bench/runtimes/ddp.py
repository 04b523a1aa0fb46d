"""One process of ResNet-18 under PyTorch's DistributedDataParallel, on gloo. mpirun starts it.

It is set up as in trainers.py, and prints its times as dnnc's loop does with --show-time.
"""

import os
import sys
import time

import torch

from bench.workloads.training import LEARNING_RATE, MOMENTUM
from models.training import networks


def main(batch: int, steps: int) -> None:
    rank, count = (int(os.environ[f"OMPI_COMM_WORLD_{it}"]) for it in ("RANK", "SIZE"))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    torch.distributed.init_process_group(
        "gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=count
    )
    task = networks.seeded(networks.resnet18, batch=batch)
    data = torch.from_numpy(task.data).chunk(count)[rank]
    data = data.contiguous(memory_format=torch.channels_last)
    labels = torch.from_numpy(task.labels).chunk(count)[rank]
    network = torch.nn.parallel.DistributedDataParallel(
        task.network.to(memory_format=torch.channels_last), gradient_as_bucket_view=True
    )
    optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM, fused=True)
    start = time.perf_counter()
    for step in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(data), labels).backward()
        optimizer.step()
        if not rank:
            print(f"step {step + 1}; {time.perf_counter() - start:.3f} s", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
