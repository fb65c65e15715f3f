"""How long a step takes to compile, and how it fares on fewer threads and on a busy machine."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from sides import Sides, say
from tables import spread, with_range

ROUNDS = 3


@contextlib.contextmanager
def busy(programs: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(programs)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def scaling_row(sides: Sides, model: str) -> dict[str, str]:
    say(f"{model}: on one thread, on two, and beside other programs")
    first = sides.impel("bench", model, "--steps", 1)
    steps = ["--steps", max(2, round(300 / first["step_ms"]))]
    gains, losses, compiles = [], [], []
    for _ in range(ROUNDS):
        one, two = (sides.impel("bench", model, *steps, "--threads", count) for count in (1, 2))
        alone = two if sides.cores == 2 else sides.impel("bench", model, *steps)
        with busy(sides.cores):
            crowded = sides.impel("bench", model, *steps)
        gains.append(one["step_ms"] / two["step_ms"])
        losses.append(crowded["step_ms"] / alone["step_ms"])
        compiles.append(two["compile_ms"])
    return {
        "Model": f"`{model}`",
        "Compiling, ms": f"{median(compiles):.0f}",
        "Two threads over one": with_range(spread(gains)),
        "Times as long with every core busy": with_range(spread(losses)),
    }
