"""PyTorch's side of the races, which race.py runs. Each command prints one JSON object."""

import argparse
import contextlib
import dataclasses
import itertools
import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from workloads import WORKLOADS, Batch, Workload

WARM_UP_STEPS = 10
LONGEST_WARM_UP = 0.5
TRIALS = 5
# A GPU works behind the host's back, so one wait must cover many calls, as it does in Impel.
CALLS_PER_WAIT = 40
TOLERANCE = 1e-4
BF16_TOLERANCE = 1e-2
UPDATE_TOLERANCE = 0.15

Report = dict[str, object]
Step = Callable[[], torch.Tensor]
Tensors = dict[str, torch.Tensor]


@dataclasses.dataclass(frozen=True)
class Mode:
    """One way to run a step."""

    threads: int
    compiled: bool
    channels_last: bool
    fused: bool


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the work runs, and in which precision."""

    device: str
    bf16: bool

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def autocast(self) -> Any:
        # A captured step must cast the weights anew, and no model here uses a weight twice.
        kind = torch.device(self.device).type
        return torch.autocast(kind, torch.bfloat16, enabled=self.bf16, cache_enabled=False)


def all_modes(work: Workload, place: Place, cores: int) -> list[Mode]:
    # A small model can be faster on fewer threads.
    few = work.is_small and not place.on_gpu
    threads = sorted({1, min(4, cores), max(1, cores // 2), cores}) if few else [cores]
    both = [False, True]
    layouts = both if work.has_convolutions else [False]
    modes = [Mode(*choice) for choice in itertools.product(threads, both, layouts, both)]
    # Each thread count would be compiled anew.
    return [mode for mode in modes if not mode.compiled or mode.threads == cores]


def make_step(work: Workload, model: nn.Module, mode: Mode, place: Place, batch: Batch) -> Step:
    model = model.to(place.device)
    inputs, labels = (field.to(place.device) for field in batch)
    if mode.channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    optimizer = work.optimizer(model, mode.fused)

    def forward(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return work.loss(model, x, y)

    loss_of = forward
    if mode.compiled:
        how = "reduce-overhead" if place.on_gpu else "default"
        loss_of = torch.compile(forward, dynamic=False, fullgraph=True, mode=how)
    # Entering even a disabled autocast takes time.
    casting = place.autocast() if place.bf16 else contextlib.nullcontext()

    def step() -> torch.Tensor:
        if mode.compiled and place.on_gpu:
            torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        with casting:
            loss = loss_of(inputs, labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def capture(step: Step) -> Callable[[], object]:
    """The whole of an eager step as one CUDA graph."""
    aside = torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(aside)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], object] = graph.replay
    return replay


def random_step(work: Workload, mode: Mode, place: Place) -> Step:
    return make_step(work, work.build(), mode, place, work.random_batch())


def median_ms(call: Callable[[], object], place: Place, seconds: float) -> float:
    calls = CALLS_PER_WAIT if place.on_gpu else 1
    start = time.perf_counter()
    for _ in range(WARM_UP_STEPS):
        call()
        if not place.on_gpu and time.perf_counter() - start > LONGEST_WARM_UP:
            break
    place.wait()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        place.wait()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times) / calls


def choose_mode(work: Workload, place: Place, modes: list[Mode], seconds: float) -> Report:
    """Gives the fastest. Small models are timed in turn, several times over."""
    times: dict[Mode, list[float]] = {}
    refused = []
    # Large ones would not all fit in memory.
    for group in [modes] if work.is_small else [[mode] for mode in modes]:
        steps: dict[Mode, Step] = {}
        for mode in group:
            try:
                steps[mode] = random_step(work, mode, place)
                steps[mode]()
            except RuntimeError as error:
                steps.pop(mode, None)
                refused.append(f"{mode}: {str(error).strip().splitlines()[0]}")
        for _ in range(TRIALS if work.is_small else 1):
            for mode in steps:
                torch.set_num_threads(mode.threads)
                times.setdefault(mode, []).append(median_ms(steps[mode], place, seconds / TRIALS))
    best = min(times, key=lambda mode: statistics.median(times[mode]))
    tried = {"modes": len(times), "refused": refused}
    return {"mode": dataclasses.asdict(best), **tried, "version": torch.__version__}


def results_of(command: list[str], work: str, given: Tensors, model: Any = None) -> Tensors:
    """What Impel's bench_steps makes of the same tensors, and the same `model` of transformers."""
    with tempfile.TemporaryDirectory() as folder:
        if model is not None:
            model.save_pretrained(folder)
        inputs, outputs = Path(folder, "given"), Path(folder, "results")
        save_file(given, inputs)
        subprocess.run([*command, work, inputs, outputs], check=True)
        return {name: tensor.clone() for name, tensor in load_file(outputs).items()}


def relative_error(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> float:
    errors = [(a.double() - b).norm() for a, b in zip(ours, theirs, strict=True)]
    return float(
        torch.stack(errors).norm() / torch.stack([b.double().norm() for b in theirs]).norm()
    )


def check_agreement(name: str, mode: Mode, place: Place, command: list[str]) -> Report:
    """Takes the same steps here and in Impel, and compares losses and weights."""
    work = WORKLOADS[name]
    model = work.build()
    inputs, labels = work.random_batch()
    # A deep network with random weights magnifies rounding too much for a second step to agree.
    given = {"inputs": inputs, "labels": labels, "steps": torch.tensor(5 if work.is_small else 1)}
    start = {key: tensor.detach().clone() for key, tensor in model.named_parameters()}
    if work.vocabulary:
        impel = results_of(command, name, given, model)
    else:
        state = {work.impel_name(key): tensor for key, tensor in model.state_dict().items()}
        impel = results_of(command, name, {**state, **given})
        impel |= {key: impel[work.impel_name(key)] for key in start}
    step = make_step(work, model, mode, place, (inputs, labels))
    # The next step of a CUDA graph overwrites its results.
    losses = torch.stack([step().detach().to("cpu", copy=True) for _ in impel["losses"]])
    weights = {key: tensor.detach().cpu() for key, tensor in model.named_parameters()}
    # For the same reason its weights are judged by their norm alone.
    pytorch = (weights if work.is_small else {}) | {"losses": losses}
    atol = BF16_TOLERANCE if place.bf16 else TOLERANCE
    torch.testing.assert_close({key: impel[key] for key in pytorch}, pytorch, rtol=0, atol=atol)
    # The weights move by less than bf16's tolerance, so it would pass a step that did nothing.
    ours, theirs = ([side[key] - start[key] for key in start] for side in (impel, weights))
    if (work.is_small or not place.bf16) and not (
        (error := relative_error(ours, theirs)) < UPDATE_TOLERANCE
    ):
        raise AssertionError(f"the updates differ by {error:.0%} of their norm")
    return {"difference": max((impel[key] - pytorch[key]).abs().max().item() for key in pytorch)}


def time_steps(work: Workload, mode: Mode, place: Place, seconds: float, captured: bool) -> Report:
    step = random_step(work, mode, place)
    call = capture(step) if captured else step
    call()
    return {
        "step_ms": median_ms(call, place, seconds),
        "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


def random_matrices(
    draw: Callable[..., torch.Tensor], size: int, place: Place
) -> list[torch.Tensor]:
    dtype = torch.bfloat16 if place.bf16 else torch.float32
    return [draw(size, size, dtype=dtype, device=place.device) for _ in range(2)]


def check_product(size: int, place: Place, command: list[str]) -> Report:
    a, b = random_matrices(torch.randn, size, place)
    impel = results_of(command, "matmul", {"a": a.cpu(), "b": b.cpu()})["product"]
    error = relative_error([impel], [(a @ b).cpu()])
    if not error < (BF16_TOLERANCE if place.bf16 else TOLERANCE):
        raise AssertionError(f"the products differ by {error:.1e} of their norm")
    return {"difference": error, "version": torch.__version__}


def time_product(size: int, place: Place, seconds: float) -> Report:
    # Like Impel's, since the power that a card draws, and so its clock, depend on the values.
    a, b = random_matrices(torch.rand, size, place)
    return {"step_ms": median_ms(lambda: a @ b, place, seconds)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["choose", "agree", "time"])
    parser.add_argument("model", choices=[*WORKLOADS, "matmul"])
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--device", default="cpu", help="PyTorch's own")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--eager", action="store_true", help="for choose: try no torch.compile")
    parser.add_argument("--mode", type=lambda text: Mode(**json.loads(text)), help="from choose")
    parser.add_argument("--captured", action="store_true", help="for time: as one CUDA graph")
    parser.add_argument("--size", "--image-size", "--seq-len", type=int)
    parser.add_argument("--program", help="for agree: the path of bench_steps")
    parser.add_argument("--program-device", default="cpu", help="for agree: Impel's device")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each mode")
    return parser.parse_args()


def run(args: argparse.Namespace) -> Report:
    place = Place(args.device, args.precision == "bf16")
    if place.on_gpu:
        torch.cuda.set_device(torch.device(args.device).index or 0)
        torch.backends.cudnn.benchmark = True
    impel = [args.program, args.program_device, args.precision]
    if args.model == "matmul":
        if args.command == "agree":
            return check_product(args.size, place, impel)
        return time_product(args.size, place, args.seconds)
    work = WORKLOADS[args.model]
    work = dataclasses.replace(
        work, batch_size=args.batch_size or work.batch_size, size=args.size or work.size
    )
    if args.command == "choose":
        modes = all_modes(work, place, args.cores)
        modes = [mode for mode in modes if not (args.eager and mode.compiled)]
        return choose_mode(work, place, modes, args.seconds)
    if args.command == "agree":
        return check_agreement(args.model, args.mode, place, impel)
    return time_steps(work, args.mode, place, args.seconds, args.captured)


def main() -> None:
    args = parse_arguments()
    # Momentum decays into denormal numbers, which some processors are slow at.
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    torch.set_num_threads(args.mode.threads if args.mode else args.cores)
    print(json.dumps(run(args)))


if __name__ == "__main__":
    main()
