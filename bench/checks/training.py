"""The parts that train the models: replay, collectives and training."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tables import Json

from checks.models import MODELS, PRECISIONS, Model
from checks.report import Result, judge
from checks.runner import Failure, Runner, Skip

NO_REPLAY = {"IMPEL_NO_REPLAY": "1"}
QUICK_BATCH = 8
FEW_STEPS = 12
FEW_STEPS_TOLERANCE = 1e-3
# Rounding sends a short run down another path, which is about as good.
MOST_LOSS_RATIO = 1.05
MOST_ACCURACY_LOST = 0.015


@dataclass(frozen=True)
class Trained:
    report: Json
    weights: bytes


def training_arguments(
    runner: Runner, model: Model, precision: str, folder: str, tiny: bool = False, device: str = ""
) -> list[object]:
    quick = runner.options.quick
    arguments: list[object] = ["train", model.name, "--data", model.data_folder(tiny or quick)]
    arguments += ["--device", device or runner.options.device, "--precision", precision]
    return [*arguments, "--out", folder, "--keep", "last", *["--batch-size", QUICK_BATCH] * quick]


def train(
    runner: Runner,
    model: Model,
    precision: str,
    *more: object,
    device: str = "",
    variables: dict[str, str] | None = None,
) -> Trained:
    with tempfile.TemporaryDirectory() as folder:
        arguments = training_arguments(runner, model, precision, folder, device=device)
        try:
            report = runner.impel(*arguments, *more, variables=variables)
        except Failure as failure:
            if f"precision {precision} is not available" in str(failure):
                raise Skip(f"the device has no {precision}") from failure
            raise
        return Trained(report, Path(folder, "model.safetensors").read_bytes())


def check_replay(runner: Runner, model: Model, precision: str) -> Result:
    # Two epochs, so that a short last batch, a validation and a checkpoint come between replays.
    run = partial(train, runner, model, precision, "--epochs", 2, "--deterministic")
    replayed, plain = run(), run(variables=NO_REPLAY)
    fallbacks = replayed.report["fallbacks"]
    figures = [(side.report["train_loss"], side.report["val"]) for side in (replayed, plain)]
    if replayed.weights != plain.weights or figures[0] != figures[1]:
        return Result("fail", f"replayed and plain runs differ: {figures}", fallbacks=fallbacks)
    detail = f"weights and losses are equal bit for bit after {replayed.report['steps']} steps"
    options = ["--device", runner.options.device, "--precision", precision, "--deterministic"]
    options += ["--batch-size", str(QUICK_BATCH)] * runner.options.quick
    if runner.impel("bench", model.name, *options, "--steps", 1)["replays"]:
        failed = [f["reason"] for f in fallbacks if "plain launches" in f["work"]]
        detail += f", but a program was not replayed: {failed[0]}" if failed else ""
        return Result(judge(not failed), detail, fallbacks=fallbacks)
    status = judge(False) if runner.options.is_cuda else "skip"
    return Result(status, f"the device replays no graph; two plain runs' {detail}", {}, fallbacks)


def run_replay(runner: Runner) -> None:
    runner.check_together(
        [
            (f"{model.name} in {precision}", partial(check_replay, runner, model, precision))
            for model in MODELS
            for precision in PRECISIONS
        ]
    )


def loss_gap(one: Json, other: Json) -> float:
    gaps = (one["train_loss"] - other["train_loss"], one["val"]["loss"] - other["val"]["loss"])
    return float(max(map(abs, gaps)))


def check_one_rank(runner: Runner, model: Model) -> Result:
    # Sharded, even one rank gathers its weights and scatters its gradients at each step.
    run = partial(train, runner, model, "fp32", "--steps", FEW_STEPS, "--optimizer", "sgd")
    ours, whole = run("--shard", "weights").report, run().report
    fallbacks = ours["fallbacks"]
    if copies := [f["reason"] for f in fallbacks if "collectives" in f["work"]]:
        detail = f"NCCL was not used: {copies[0]}"
        return Result("skip" if "was not found" in copies[0] else "fail", detail, {}, fallbacks)
    gap = loss_gap(ours, whole)
    detail = f"the losses differ from unsharded by {gap:.1e}; the limit is {FEW_STEPS_TOLERANCE}"
    return Result(judge(gap <= FEW_STEPS_TOLERANCE), detail, {"gap": gap}, fallbacks)


def run_collectives(runner: Runner) -> None:
    runner.check_together(
        [
            (f"{model.name}, sharded on one rank", partial(check_one_rank, runner, model))
            for model in MODELS
        ]
    )


def check_first_steps(runner: Runner, model: Model) -> Result:
    run = partial(train, runner, model, "fp32", "--steps", FEW_STEPS, "--optimizer", "sgd")
    ours, cpu = run().report, run(device="cpu").report
    gap = loss_gap(ours, cpu)
    detail = f"the losses differ from the CPU's by {gap:.1e}; the limit is {FEW_STEPS_TOLERANCE}"
    return Result(judge(gap <= FEW_STEPS_TOLERANCE), detail, {"gap": gap}, ours["fallbacks"])


def check_run(runner: Runner, model: Model, precision: str, on_cpu: dict[str, Json]) -> Result:
    ours = train(runner, model, precision, "--epochs", model.epochs).report
    if model.name not in on_cpu:
        on_cpu[model.name] = train(
            runner, model, "fp32", "--epochs", model.epochs, device="cpu"
        ).report
    got, want = ours["val"], on_cpu[model.name]["val"]
    # The quick validation set is so small that the allowance would be under one sample.
    allowance = max(MOST_ACCURACY_LOST, 2 / want["samples"])
    close = got["loss"] <= MOST_LOSS_RATIO * want["loss"]
    close = close and got["accuracy"] >= want["accuracy"] - allowance
    detail = (
        f"accuracy {got['accuracy']:.2%} and loss {got['loss']:.4f} after {ours['steps']} steps "
        f"in {ours['seconds']:.1f} s; the CPU in fp32 gives {want['accuracy']:.2%} and "
        f"{want['loss']:.4f}"
    )
    return Result(judge(close), detail, {"run": ours, "cpu": want}, ours["fallbacks"])


def run_training(runner: Runner) -> None:
    on_cpu: dict[str, Json] = {}
    for model in MODELS:
        name = f"{model.name}, {FEW_STEPS} steps in fp32"
        runner.check(name, partial(check_first_steps, runner, model))
        for precision in PRECISIONS:
            name = f"{model.name}, {model.epochs} epochs in {precision}"
            runner.check(name, partial(check_run, runner, model, precision, on_cpu))
