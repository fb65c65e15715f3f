"""Runs the programs that race, each in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tables import Json

ROOT = Path(__file__).resolve().parent.parent
IMPEL = ROOT / "build/impel"
STEPS = ROOT / "build/bench/bench_steps"
LEAST_PAIRS = 5

# Without these, glibc hands PyTorch's activations back to the system after every step.
PYTORCH_VARIABLES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "68719476736"}

Run = Callable[[list[object], dict[str, str]], str]


def say(text: str) -> None:
    print(text, file=sys.stderr)


def output_of(command: list[object], variables: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(words, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"bench/run: exit status {done.returncode} from: {' '.join(words)}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Sides:
    """How to run Impel and its peers on the same work."""

    cores: int
    impel_program: Path = IMPEL
    steps_program: Path = STEPS
    python: str = sys.executable
    device: str = "cpu"
    pytorch_device: str = "cpu"
    precision: str = "fp32"
    run: Run = output_of  # Gives a command's standard output, and does not return if it fails.

    def impel(self, *arguments: object) -> Json:
        options = ["--device", self.device, "--precision", self.precision, "--json"]
        report: Json = json.loads(self.run([self.impel_program, *arguments, *options], {}))
        return report

    def peer(self, script: str, *arguments: object) -> Json:
        command = [self.python, ROOT / "bench" / script, *arguments, "--cores", self.cores]
        # Its compilers may print too.
        report: Json = json.loads(self.run(command, PYTORCH_VARIABLES).splitlines()[-1])
        return report

    def pytorch(self, *arguments: object) -> Json:
        place = ["--device", self.pytorch_device, "--precision", self.precision]
        return self.peer("pytorch_side.py", *arguments, *place)

    def agree(self, *arguments: object) -> Json:
        impel = ["--program", self.steps_program, "--program-device", self.device]
        return self.pytorch("agree", *arguments, *impel)
