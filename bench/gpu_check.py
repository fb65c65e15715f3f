"""Checks Impel on a GPU, correctness first, and writes one report.

Exit status: 0 if every check passed, 1 if one failed, 2 for a mistake in the arguments,
and 3 if none failed but some could not run.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from checks import speed, suites, training
from checks.models import BUNDLE, LARGE_MODELS, MODELS
from checks.report import Report
from checks.runner import PROGRAMS, Options, Runner
from tables import Json

PARTS: dict[str, Callable[[Runner], None]] = {
    "conformance": partial(suites.run_suites, suites.CONFORMANCE),
    **{f"conformance-{k}": partial(suites.run_suites, v) for k, v in suites.AS_IF.items()},
    "contract": partial(suites.run_suites, suites.CONTRACT),
    "language": partial(suites.run_suites, suites.LANGUAGE),
    "replay": training.run_replay,
    "collectives": training.run_collectives,
    "sanitizer": suites.run_sanitizers,
    "training": training.run_training,
    "choice": speed.run_choice,
    "bench-matmul": speed.run_product,
    **{f"bench-{model.name}": partial(speed.run_model, model) for model in MODELS + LARGE_MODELS},
}
EXIT_STATUSES = {"passed": 0, "failed": 1, "incomplete": 3}

# With the time to start, a part takes under eight minutes.
PART_SECONDS = 450
PROBE_SECONDS = 120
# Each job has a context on the card, of about half a gigabyte.
CARD_BYTES_PER_JOB = 2 << 30

FIND_WHEELS = "import nvidia; print(':'.join(f'{p}/*/lib' for p in nvidia.__path__))"


def probe(*command: object) -> tuple[str, str]:
    """A command's output if it succeeds, and otherwise why it did not."""
    try:
        words = [str(word) for word in command]
        done = subprocess.run(words, capture_output=True, text=True, timeout=PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return "", str(error)
    if done.returncode != 0:
        return "", done.stderr.strip() or f"{words[0]} ended with status {done.returncode}"
    return done.stdout.strip(), ""


def find_card(device: str, python: str) -> tuple[str, int]:
    """Its description and its memory. Exits with the cause if it cannot be used."""
    ask = partial(probe, PROGRAMS / "impel", "devices", "--device", device, "--json")
    output, problem = ask()
    # Impel looks under the Pythons on PATH, which may only be wrappers of PyTorch's.
    if "IMPEL_CUDA_LIBRARIES" in problem and (wheels := probe(python, "-c", FIND_WHEELS)[0]):
        os.environ["IMPEL_CUDA_LIBRARIES"] = wheels
        output, problem = ask()
    card: Json = json.loads(output)["devices"][0] if output else {"problem": problem}
    if card["problem"]:
        sys.exit(f"gpu-check: nothing can be checked on {device}: {card['problem']}")
    return card["description"], card["memory_bytes"]


def describe_driver(options: Options) -> str:
    if not options.is_cuda:
        return "OpenCL's"
    versions, _ = probe("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    return versions.partition("\n")[0] or "unknown, as nvidia-smi does not answer"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="cuda", metavar="D", help="cuda[:N] (default) or opencl[:N]")
    add("--only", action="append", metavar="PART", help="one or more of: " + ",".join(PARTS))
    add("--out", type=Path, default="gpu-report", metavar="DIR", help="default: gpu-report")
    add("--quick", action="store_true", help="rehearse with small samples, and judge no speed")
    add("--python", default="python3", metavar="PROGRAM", help="the one that has PyTorch")
    add("--jobs", type=int, metavar="N", help="programs run at once; default: one a core")
    add("--seconds", type=float, default=PART_SECONDS, metavar="S", help="a part's time limit")
    args = parser.parse_args()
    args.only = [part for parts in args.only or PARTS for part in parts.split(",")]
    for part in args.only:
        if part not in PARTS:
            parser.error(f"there is no part '{part}'. Use {', '.join(PARTS)}")
    if args.device.partition(":")[0] not in ("cuda", "opencl"):
        parser.error(f"--device must be cuda[:N] or opencl[:N], not '{args.device}'")
    if (args.jobs is not None and args.jobs < 1) or not 0 < args.seconds < float("inf"):
        parser.error("--jobs and --seconds must be above 0")
    if not (BUNDLE / "COMMIT").exists():
        parser.error("this is not a bundle; make one with scripts/gpu-bundle")
    return args


def run_part(part: str, options: Options, report: Report) -> None:
    started = time.monotonic()
    report.begin(part)
    PARTS[part](Runner(part, options, report))
    report.end(part, time.monotonic() - started)


def main() -> int:
    args = parse_arguments()
    # The commands run in another folder. Following a link would lose a virtual environment.
    python = os.path.abspath(found) if (found := shutil.which(args.python)) else args.python
    card, memory = find_card(args.device, python)
    jobs = args.jobs or max(1, min(len(os.sched_getaffinity(0)), memory // CARD_BYTES_PER_JOB))
    options = Options(args.device, args.quick, jobs, python, args.seconds)
    setting = {
        "commit": (BUNDLE / "COMMIT").read_text(encoding="utf-8").strip(),
        "device": args.device,
        "card": card,
        "driver": describe_driver(options),
        "scale": "quick, a rehearsal" if args.quick else "full",
    }
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        report = Report(args.out, setting, list(PARTS))
        report.write()
    except (OSError, ValueError) as error:
        print(f"gpu-check: cannot add to {args.out}: {error}. Name another --out.", file=sys.stderr)
        return 2

    parts = [part for part in PARTS if part in args.only]
    for part in parts:
        run_part(part, options, report)
    verdict = report.verdict(parts)
    print(f"\n{report.summary()}\n\n{verdict}: {args.out / 'report.md'}")
    return EXIT_STATUSES[verdict]


if __name__ == "__main__":
    # Either signal ends the commands that are running, and leaves the report as far as it got.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
