"""How long a step takes to compile, and how it fares on fewer threads and on a busy machine."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from statistics import median

from sides import ROOT, Sides, say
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


def depth_sentence(sides: Sides) -> str:
    depths = (12, 120)
    with tempfile.TemporaryDirectory() as folder:
        for layers in depths:
            sizes = ["--layers", layers, "--width", 32, "--steps", 1]
            files = ["--data", ROOT / "LICENSE", "--out", f"{folder}/{layers}"]
            sides.impel("train", "gpt-tiny", *sizes, *files)
        pairs = [
            [
                sides.impel("bench", f"{folder}/{each}", "--steps", 1)["compile_ms"]
                for each in depths
            ]
            for _ in range(2 * ROUNDS + 1)
        ]
    least = median(shallow for shallow, _ in pairs)
    ratio = with_range(spread([deep / shallow for shallow, deep in pairs]))
    return (
        f"A transformer's training step compiles in {least:.0f} ms with "
        f"{depths[0]} layers, and takes {ratio} times as long with {depths[1]}."
    )
