"""Races a training step against PyTorch's fastest way to take it."""

import json
from collections.abc import Sequence

from sides import Sides, say
from tables import Json, Race


def describe_mode(choice: Json) -> str:
    mode = choice["mode"]
    words = [
        "`torch.compile`" if mode["compiled"] else "eager",
        *(["channels-last"] if mode["channels_last"] else []),
        "fused" if mode["fused"] else "foreach",
        *(["1 thread"] if mode["threads"] == 1 else []),
    ]
    return ", ".join(words)


def race_training(
    sides: Sides,
    model: str,
    pairs: int,
    seconds: float,
    eager: bool = False,
    sizes: Sequence[object] = (),
) -> tuple[Race, Json]:
    """Also gives what "pytorch_side.py choose" printed. Both sides take `sizes` as flags."""
    say(f"{model}: finding PyTorch's fastest mode")
    choice = sides.pytorch("choose", model, *sizes, "--seconds", seconds / 2, *["--eager"] * eager)
    mode = json.dumps(choice["mode"])
    for refusal in choice["refused"]:
        say(f"{model}: PyTorch cannot run {refusal}")
    difference = sides.agree(model, "--mode", mode)["difference"]
    say(f"{model}: it is {mode}, and differs from Impel by {difference:.1e}")

    steps = max(3, round(1e3 * seconds / sides.impel("bench", model, *sizes)["step_ms"]))
    peer = f"PyTorch {choice['version']}: {describe_mode(choice)}"
    race = Race(f"train `{model}`", peer, difference)
    for _ in range(pairs):
        ours = sides.impel("bench", model, *sizes, "--steps", steps)
        theirs = sides.pytorch("time", model, *sizes, "--mode", mode, "--seconds", seconds)
        say(race.add(ours, theirs))
    return race, choice
