"""Times resnet18 under PyTorch's DistributedDataParallel on gloo. Start it with mpirun.

Rank 0 prints one JSON object. scripts/check-distributed runs it beside Impel.
"""

import argparse
import json
import os
import statistics
import time

import torch
import torchvision
from torch import distributed, nn

WARM_UP_STEPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meeting", required=True, help="a new file, at which the ranks meet")
    parser.add_argument("--batch-size", type=int, required=True, help="of each rank")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compiled", action="store_true")
    arguments = parser.parse_args()

    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"file://{arguments.meeting}", rank=rank, world_size=ranks
    )
    layout = torch.channels_last if arguments.channels_last else torch.contiguous_format
    model = nn.parallel.DistributedDataParallel(
        torchvision.models.resnet18().to(memory_format=layout),
        gradient_as_bucket_view=True,
        static_graph=not arguments.compiled,
    )
    forward = torch.compile(model, dynamic=False) if arguments.compiled else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    images = torch.randn(arguments.batch_size, 3, 224, 224).to(memory_format=layout)
    labels = torch.randint(1000, (arguments.batch_size,))

    seconds = []
    for _ in range(WARM_UP_STEPS + arguments.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(forward(images), labels).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        step_ms = 1e3 * statistics.median(seconds[WARM_UP_STEPS:])
        print(json.dumps({"step_ms": step_ms, "version": torch.__version__}))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
