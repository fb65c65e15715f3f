"""The parts that time: the device choice, and each benchmark beside PyTorch."""

import dataclasses
import json
import os
from functools import partial
from statistics import median

from sides import LEAST_PAIRS, Sides
from tables import Json, Race, with_range
from training_race import race_training

from checks.models import Model
from checks.report import Result, judge
from checks.runner import PROGRAMS, Runner, Skip

MOST_CHOICE_RATIO = 1.1
LEAST_PRODUCT_SHARE = 0.95
PRODUCT_SIZE, QUICK_PRODUCT_SIZE = 8192, 128
# Of one timing. It is what `impel bench matmul` takes, since a card slows as it warms.
PRODUCT_SECONDS = 0.15
STEP_SECONDS, QUICK_SECONDS = 1.5, 0.1


def judge_choice(case: Json, pick: str, measured: str, predicted: str) -> tuple[bool, str]:
    # What would take minutes is not run, and then its estimate stands for it.
    times = {t["device"]: t[measured] or t[predicted] for t in case["timings"]}
    times = {device: ms for device, ms in times.items() if ms is not None}
    if not any(t["device"] == case[pick] and t[measured] for t in case["timings"]):
        raise Skip(f"auto picks {case[pick]}, where it was not timed")
    ratio = times[case[pick]] / min(times.values())
    return ratio <= MOST_CHOICE_RATIO, f"{case[pick]} takes {ratio:.2f} times the fastest's time"


def check_case(case: Json) -> Result:
    moved, first = judge_choice(case, "auto", "warm_with_transfer_ms", "predicted_with_transfer_ms")
    stays, second = judge_choice(case, "auto_resident", "warm_ms", "predicted_ms")
    return Result(judge(moved and stays), f"with transfer, {first}; without, {second}", case)


def run_choice(runner: Runner) -> None:
    cases: list[Json] = []

    def measure() -> Result:
        rates = runner.impel("devices", "--recalibrate")
        report = runner.impel("bench", "matmul", *["--sizes", "10,100"] * runner.options.quick)
        cases.extend(report["cases"])
        names = [device["device"] for device in report["devices"]]
        asked = runner.options.device
        found = any(name == asked or name.startswith(f"{asked}:") for name in names)
        fallbacks = [taken for device in report["devices"] for taken in device["fallbacks"]]
        figures = {"rates": rates, "crossovers": report["crossovers"]}
        return Result(judge(found), f"{len(cases)} cases on {', '.join(names)}", figures, fallbacks)

    runner.check("bench matmul", measure)
    for case in cases:
        runner.check(f"{case['operation']}, {case['size']}", partial(check_case, case))


def sides_for(runner: Runner) -> Sides:
    options = runner.options
    probe = "import safetensors.torch, torch; print(torch.cuda.is_available())"
    try:
        ended = runner.start([options.python, "-c", probe], {})
    except OSError as error:
        raise Skip(f"there is no {options.python}; name a Python with --python") from error
    if ended.status != 0:
        raise Skip(f"{options.python} lacks PyTorch or safetensors ({ended.describe()})")
    same_device = options.is_cuda and ended.output.split()[-1] == "True"
    if not same_device and not options.quick:
        raise Skip(f"PyTorch cannot run on {options.device}; --quick rehearses with its CPU")
    return Sides(
        cores=len(os.sched_getaffinity(0)),
        impel_program=PROGRAMS / "impel",
        steps_program=PROGRAMS / "bench_steps",
        python=options.python,
        device=options.device,
        pytorch_device=options.device if same_device else "cpu",
        precision="bf16",
        run=runner.output_of,
    )


def judge_race(runner: Runner, ours: list[Json], theirs: list[Json], bar: float) -> Result:
    ratio = Race("", "", ours=ours, theirs=theirs).speedup
    times = [median(run["step_ms"] for run in side) for side in (ours, theirs)]
    detail = (
        f"{with_range(ratio)} times PyTorch's rate in {len(ours)} pairs, against a bar of {bar}: "
        f"{times[0]:.4g} ms and {times[1]:.4g} ms"
    )
    figures = {"speedup": ratio, "impel": ours, "pytorch": theirs}
    if runner.options.quick:
        return Result("skip", f"a rehearsal proves no speed. {detail}", figures)
    return Result(judge(ratio["median"] >= bar), detail, figures)


def check_product(runner: Runner) -> Result:
    sides, quick = sides_for(runner), runner.options.quick
    size = QUICK_PRODUCT_SIZE if quick else PRODUCT_SIZE
    version = sides.agree("matmul", "--size", size)["version"]
    ours, theirs = [], []
    for _ in range(1 if quick else LEAST_PAIRS):
        report = sides.impel("bench", "matmul", "--sizes", size, "--operations", "matrix")
        ours.append({"step_ms": report["cases"][0]["timings"][0]["warm_ms"]})
        theirs.append(sides.pytorch("time", "matmul", "--size", size, "--seconds", PRODUCT_SECONDS))
    result = judge_race(runner, ours, theirs, LEAST_PRODUCT_SHARE)
    rate = 2 * size**3 / median(run["step_ms"] for run in ours) / 1e9
    detail = f"{result.detail}; {rate:.4g} TFLOP/s at {size}; PyTorch {version}"
    return dataclasses.replace(result, detail=detail, fallbacks=report["devices"][0]["fallbacks"])


def run_product(runner: Runner) -> None:
    runner.check("a large bf16 product", partial(check_product, runner))


def describe_captured(runner: Runner, sides: Sides, model: Model, choice: Json) -> str:
    """PyTorch's modes leave the optimiser to Python. A user can capture all of a step by hand."""

    def measure() -> Result:
        mode = json.dumps(choice["mode"] | {"compiled": False, "fused": True})
        ms = sides.pytorch("time", model.name, *model.sizes, "--mode", mode, "--captured")[
            "step_ms"
        ]
        return Result("pass", f"{ms:.4g} ms")

    if sides.pytorch_device == "cpu":
        return ""
    return f". Its eager step, captured whole by hand: {runner.attempt(measure).detail}"


def check_model(runner: Runner, model: Model) -> Result:
    sides, quick = sides_for(runner), runner.options.quick
    pairs, seconds = (1, QUICK_SECONDS) if quick else (LEAST_PAIRS, STEP_SECONDS)
    if quick and model.sizes:
        raise Skip("it is too large to rehearse")
    race, choice = race_training(sides, model.name, pairs, seconds, quick, model.sizes)
    result = judge_race(runner, race.ours, race.theirs, model.least_speedup)
    detail = (
        f"{result.detail}; {race.peer}, on {sides.pytorch_device}; results differ by "
        f"{race.difference:.0e}{describe_captured(runner, sides, model, choice)}"
    )
    if (refused := choice["refused"]) and result.status == "pass":
        result = dataclasses.replace(result, status="skip")
        detail = f"PyTorch could not run {len(refused)} modes, such as {refused[0]}. {detail}"
    if model.sizes:
        on_cpu = dataclasses.replace(sides, device="cpu", precision="fp32")
        cpu, gpu = on_cpu.impel("bench", model.name, *model.sizes[2:], "--steps", 1), race.ours[0]
        gain = gpu["batch_size"] / gpu["step_ms"] / (cpu["batch_size"] / cpu["step_ms"])
        detail += f". {gain:.0f} times this machine's CPU, sample for sample"
    return dataclasses.replace(result, detail=detail, fallbacks=race.ours[0]["fallbacks"])


def run_model(model: Model, runner: Runner) -> None:
    runner.check(f"{model.name} trained in bf16", partial(check_model, runner, model))
