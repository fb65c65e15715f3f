"""ONNX Runtime's and OpenVINO's side of the races. Each command prints one JSON object."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors.numpy import load_file, save_file

LENGTH = 128
WARM_UP_RUNS = 5
SPINNING_SECONDS = 0.1  # A peer's threads wait busily for a while after its last run.
TOLERANCE = 1e-4
# A value that is rounded the other way moves by a whole step, and later layers magnify that.
INT8_TOLERANCE = 0.05

Arrays = dict[str, Any]
Report = dict[str, object]


def session_of(file: Path, cores: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = cores
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def inputs_for(session: Any) -> Arrays:
    """As `impel bench` makes them."""
    inputs = {}
    for port in session.get_inputs():
        shape = [1, *(size if isinstance(size, int) else LENGTH for size in port.shape[1:])]
        noise = np.random.default_rng(0).standard_normal(shape, np.float32)
        inputs[port.name] = noise if "float" in port.type else np.ones(shape, np.int64)
    return inputs


def results_of(program: str, file: Path, inputs: Arrays) -> Arrays:
    """What Impel makes of each of the samples."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "given"), Path(folder, "results")
        save_file(inputs, given)
        subprocess.run([program, "cpu", "fp32", file, given, results], check=True)
        return dict(load_file(results))


def check_agreement(file: Path, program: str, cores: int) -> Report:
    session = session_of(file, cores)
    inputs = inputs_for(session)
    ours = results_of(program, file, inputs)[session.get_outputs()[0].name]
    theirs = session.run(None, inputs)[0]
    error = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    if not error < (INT8_TOLERANCE if file.stem.endswith("int8") else TOLERANCE):
        raise AssertionError(f"the results differ by {error:.1e} of their norm")
    return {"difference": error}


def median_ms(call: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_RUNS):
        call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def onnxruntime_runner(file: Path, cores: int) -> tuple[str, Callable[[], object]]:
    session = session_of(file, cores)
    inputs = inputs_for(session)
    return f"ONNX Runtime {onnxruntime.__version__}", lambda: session.run(None, inputs)


def openvino_runner(file: Path, cores: int) -> tuple[str, Callable[[], object]]:
    import openvino

    inputs = inputs_for(session_of(file, 1))
    core = openvino.Core()
    model = core.read_model(file)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    # Left to itself, it takes bf16 where the processor has it.
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": cores,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    name = f"OpenVINO {openvino.__version__.split('-')[0]}"
    return name, lambda: request.infer(inputs, share_inputs=True)


def race(args: argparse.Namespace) -> Report:
    """The peers stay loaded, so that their timings lie right before and after Impel's."""
    makers = [onnxruntime_runner, *([] if args.file.stem.endswith("int8") else [openvino_runner])]
    timings: dict[str, list[Report]] = {}
    command = [args.program, "bench", args.file, "--mode", "infer", "--seq-len", str(LENGTH)]
    command += ["--device", "cpu", "--precision", "fp32", "--json"]
    # PyTorch's settings for malloc are not Impel's.
    environment = {key: value for key, value in os.environ.items() if "MALLOC" not in key}
    ours = []
    for turn in range(args.pairs):
        # Where their memory lies is luck, which Impel has anew with each process.
        if turn % 4 == 0:
            peers = [make(args.file, args.cores) for make in makers]
        for place, (name, call) in enumerate(peers):
            timings.setdefault(name, []).append({"step_ms": median_ms(call, args.seconds)})
            time.sleep(SPINNING_SECONDS)
            if place == 0:
                ours.append(json.loads(subprocess.check_output(command, env=environment)))
    return {"ours": ours, "theirs": timings}


def run(args: argparse.Namespace) -> Report:
    if args.command == "agree":
        return check_agreement(args.file, args.program, args.cores)
    if args.command == "race":
        return race(args)
    # Importing PyTorch would slow every timing's start.
    from onnx_exports import made

    return {"file": str(made(args.file))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["export", "agree", "race"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--program", help="the path of bench_steps to agree, and of impel to race")
    parser.add_argument("--pairs", type=int, default=5, help="for race")
    parser.add_argument("--seconds", type=float, default=1, help="for race")
    print(json.dumps(run(parser.parse_args())))


if __name__ == "__main__":
    main()
