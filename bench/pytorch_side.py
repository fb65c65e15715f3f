"""PyTorch's side of the races, which race.py runs. Each command prints one JSON object."""

import argparse
import dataclasses
import itertools
import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

BATCH = 64
CLASSES = 10
WARM_UP_STEPS = 10
TRIALS = 5
TOLERANCE = 1e-4

Step = Callable[[], torch.Tensor]


def build(model: str) -> nn.Module:
    """The architecture that Impel has under the same name, with the same parameter names."""
    if model == "mlp":
        stages = OrderedDict(
            flatten=nn.Flatten(),
            fc1=nn.Linear(784, 256),
            relu1=nn.ReLU(inplace=True),
            fc2=nn.Linear(256, 128),
            relu2=nn.ReLU(inplace=True),
            fc3=nn.Linear(128, CLASSES),
        )
    else:
        stages = OrderedDict(
            conv1=nn.Conv2d(1, 32, 3, padding=1),
            relu1=nn.ReLU(inplace=True),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(32, 64, 3, padding=1),
            relu2=nn.ReLU(inplace=True),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            fc1=nn.Linear(64 * 7 * 7, 128),
            relu3=nn.ReLU(inplace=True),
            fc2=nn.Linear(128, CLASSES),
        )
    return nn.Sequential(stages)


@dataclasses.dataclass(frozen=True)
class Mode:
    """One way to run a step."""

    threads: int
    compiled: bool
    channels_last: bool
    fused: bool


def all_modes(model: str, cores: int) -> list[Mode]:
    # A small model can be faster on fewer threads.
    threads = sorted({1, min(4, cores), max(1, cores // 2), cores})
    both = [False, True]
    layouts = both if model == "cnn" else [False]
    modes = [Mode(*choice) for choice in itertools.product(threads, both, layouts, both)]
    # Each thread count would be compiled anew.
    return [mode for mode in modes if not mode.compiled or mode.threads == cores]


def make_step(model: nn.Module, mode: Mode, images: torch.Tensor, labels: torch.Tensor) -> Step:
    if mode.channels_last:
        model = model.to(memory_format=torch.channels_last)
        images = images.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=0.01, momentum=0.9, fused=mode.fused, foreach=not mode.fused
    )

    def forward(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(x), y)

    loss_of = torch.compile(forward, dynamic=False, fullgraph=True) if mode.compiled else forward

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(images, labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def random_batch() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(BATCH, 1, 28, 28), torch.randint(CLASSES, (BATCH,))


def median_ms(step: Step, seconds: float) -> float:
    for _ in range(WARM_UP_STEPS):
        step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def choose_mode(model: str, cores: int, seconds: float) -> dict[str, object]:
    """Times all the modes in turn, several times over, and gives the fastest."""
    steps = {m: make_step(build(model), m, *random_batch()) for m in all_modes(model, cores)}
    times: dict[Mode, list[float]] = {mode: [] for mode in steps}
    for _ in range(TRIALS):
        for mode, step in steps.items():
            torch.set_num_threads(mode.threads)
            times[mode].append(median_ms(step, seconds / TRIALS))
    best = min(times, key=lambda mode: statistics.median(times[mode]))
    return {"mode": dataclasses.asdict(best), "modes": len(times), "version": torch.__version__}


def check_agreement(name: str, mode: Mode, program: str) -> dict[str, object]:
    """Takes the same steps here and in Impel's `program`, and compares losses and weights."""
    model = build(name)
    images, labels = random_batch()
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "given"), Path(folder, "results")
        save_file({**model.state_dict(), "images": images, "labels": labels}, given)
        subprocess.run([program, name, given, results], check=True)
        impel = load_file(results)
    step = make_step(model, mode, images, labels)
    losses = torch.stack([step().detach() for _ in impel["losses"]])
    pytorch = {**model.state_dict(), "losses": losses}
    torch.testing.assert_close(impel, pytorch, rtol=0, atol=TOLERANCE)
    return {"difference": max((impel[key] - pytorch[key]).abs().max().item() for key in pytorch)}


def time_steps(model: str, mode: Mode, seconds: float) -> dict[str, object]:
    step = make_step(build(model), mode, *random_batch())
    step()
    return {
        "first_step_at": time.time(),
        "step_ms": median_ms(step, seconds),
        "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["choose", "agree", "time"])
    parser.add_argument("model", choices=["mlp", "cnn"])
    parser.add_argument("--cores", type=int, help="for choose")
    parser.add_argument("--mode", type=lambda text: Mode(**json.loads(text)), help="from choose")
    parser.add_argument("--program", help="for agree: the path of bench_steps")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each mode")
    args = parser.parse_args()

    # Momentum decays into denormal numbers, which some processors are slow at.
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    torch.set_num_threads(args.mode.threads if args.mode else args.cores)
    if args.command == "choose":
        print(json.dumps(choose_mode(args.model, args.cores, args.seconds)))
    elif args.command == "agree":
        print(json.dumps(check_agreement(args.model, args.mode, args.program)))
    else:
        print(json.dumps(time_steps(args.model, args.mode, args.seconds)))


if __name__ == "__main__":
    main()
