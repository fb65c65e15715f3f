"""Races inference against ONNX Runtime and OpenVINO, and decoding against llama.cpp."""

import json
import sys
from pathlib import Path

from sides import ROOT, Sides, say
from tables import Race

MODELS = ROOT / ".cache/races"
GPT2 = "openai-community/gpt2"
CONTEXT = 128


def race_inference(sides: Sides, model: str, pairs: int, seconds: float) -> Race:
    file = MODELS / f"{model}.onnx"
    sides.peer("onnx_side.py", "export", file)
    difference = sides.peer("onnx_side.py", "agree", file, "--program", sides.steps_program)
    # These are close, and a pair takes little time.
    timing = ["--pairs", 2 * pairs + 1, "--seconds", seconds]
    timed = sides.peer("onnx_side.py", "race", file, "--program", sides.impel_program, *timing)
    races = []
    for peer, timings in timed["theirs"].items():
        races.append(Race(f"infer `{model}`", peer, difference["difference"]))
        for ours, theirs in zip(timed["ours"], timings, strict=True):
            say(races[-1].add(ours, theirs))
    return min(races, key=lambda race: race.speedup["median"])


def race_decoding(sides: Sides, weights: str, pairs: int, programs: Path) -> Race:
    """`weights` is f32 or int8, and `programs` is the folder of llama.cpp's."""
    kind, flags, size = {"f32": ("F32", [], 4), "int8": ("Q8_0", ["--quantize", "int8"], 34 / 32)}[
        weights
    ]
    file = MODELS / f"gpt2-{kind}.gguf"
    sides.peer("gguf_side.py", GPT2, kind, file)

    prompt = "One, two, three, four,"
    ours = sides.impel("generate", GPT2, *flags, "--prompt", prompt, "--max-tokens", 8)["text"]
    written = sides.run([programs / "llama-simple", "-m", file, "-n", 8, prompt], {})
    if not written.endswith(ours):
        sys.exit(f"bench/run: Impel wrote {ours!r}, and llama.cpp {written!r}")

    race = None
    for _ in range(pairs):
        # The memory is shared with other tenants, so its speed drifts as much as a program's.
        probe = [sides.impel_program, "devices", "--device", "cpu", "--recalibrate", "--json"]
        bandwidth = json.loads(sides.run(probe, {}))["devices"][0]["bytes_per_second"]
        report = sides.impel("bench", GPT2, "--mode", "decode", "--seq-len", CONTEXT, *flags)
        # Its tokens have the same context on average. It is timed with and without flash attention.
        tokens = ["-p", 0, "-n", 64, "-d", CONTEXT - 32, "-r", 3, "-fa", "0,1"]
        command = [programs / "llama-bench", "-m", file, "-t", sides.cores, *tokens, "-o", "json"]
        best = max(json.loads(sides.run(command, {})), key=lambda run: max(run["samples_ts"]))
        peer = f"llama.cpp {best['build_number']}, {kind}"
        race = race or Race(
            f"decode `gpt2`, {weights}", peer, bytes_read=report["flops"] / 2 * size
        )
        race.bandwidths.append(bandwidth)
        say(race.add(report, {"step_ms": 1e3 / sorted(best["samples_ts"])[1]}))
    assert race is not None
    return race
