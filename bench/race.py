"""Races Impel against its peers and rewrites the tables in docs/performance.md."""

import argparse
import json
import sys
from pathlib import Path

from inference_race import race_decoding, race_inference
from scaling import depth_sentence, scaling_row
from sides import IMPEL, LEAST_PAIRS, ROOT, Sides, output_of
from tables import Json, Machine, Race, gemm_tables, race_table, replace_section, table
from training_race import race_training

PAGE = ROOT / "docs/performance.md"
SECTIONS = ["races", "scaling", "gemm"]

# The least that each aims at, in times as fast as its peer.
TRAINED = {"mlp": 2.5, "cnn": 2.0, "resnet50": 1.6, "unet": 1.5, "bert-base": 1.25, "gpt2": 1.25}
INFERRED = {
    "resnet50": 1.2,
    "bert-base": 1.1,
    "mobilenet-v2": 1.0,
    "vit-base": 1.0,
    "efficientnet-b0": 1.0,
    "minilm": 1.0,
    "convnext-tiny": 1.0,
    "regnet-y-800mf": 1.0,
    "googlenet": 1.0,
    "densenet121": 1.0,
    "resnet50-int8": 1.0,
}
DECODED = {"f32": 1.0, "int8": 1.0}
AIMS = {
    f"{kind}:{name}": aim
    for kind, aims in (("train", TRAINED), ("infer", INFERRED), ("decode", DECODED))
    for name, aim in aims.items()
}


def json_of(*command: object) -> Json:
    report: Json = json.loads(output_of(list(command)))
    return report


def describe_machine() -> Machine:
    # A peak that is measured too low would flatter every share of it.
    command = [IMPEL, "devices", "--device", "cpu", "--recalibrate", "--json"]
    seen = [json_of(*command)["devices"][0] for _ in range(3)]
    commit = output_of(["git", "rev-parse", "--short", "HEAD"])
    # An earlier race's tables are no change to the code.
    changed = output_of(["git", "status", "--porcelain", "--", ".", ":!docs"])
    return Machine(
        description=seen[0]["description"],
        threads=seen[0]["threads"],
        peak_flops=max(cpu["flops_per_second"] for cpu in seen),
        commit=commit + ("-modified" if changed else ""),
    )


def run_race(sides: Sides, name: str, args: argparse.Namespace) -> Race:
    kind, model = name.split(":")
    if kind == "infer":
        return race_inference(sides, model, args.pairs, args.seconds)
    if kind == "decode":
        return race_decoding(sides, model, args.pairs, args.llama)
    race, choice = race_training(sides, model, args.pairs, args.seconds)
    if choice["refused"]:
        sys.exit("bench/run: PyTorch could not run all its modes, so the race is not fair")
    return race


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument(
        "--only",
        action="append",
        choices=[*SECTIONS, *AIMS],
        metavar="NAME",
        help=f"a section ({', '.join(SECTIONS)}), or a race to print: {', '.join(AIMS)}",
    )
    parser.add_argument("--pairs", type=int, default=LEAST_PAIRS, help="timings of each side")
    parser.add_argument("--seconds", type=float, default=1, help="of one timing (default: 1)")
    parser.add_argument("--print", action="store_true", help="leave the page as it is")
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's programs")
    args = parser.parse_args()
    args.only = args.only or SECTIONS
    args.print = args.print or not set(args.only) <= set(SECTIONS)
    if args.pairs < 1 or not 0 < args.seconds < float("inf"):
        parser.error("--pairs and --seconds must be above 0")
    if args.pairs < LEAST_PAIRS and not args.print:
        parser.error(f"the page needs at least {LEAST_PAIRS} pairs; add --print to rehearse")
    return args


def main() -> None:
    args = parse_arguments()
    machine = describe_machine()
    sides = Sides(machine.threads)

    def publish(section: str, text: str) -> None:
        print(text + "\n", flush=True)
        if not args.print:
            page = replace_section(PAGE.read_text(encoding="utf-8"), section, text)
            PAGE.write_text(page, encoding="utf-8")

    if names := [name for name in AIMS if name in args.only or "races" in args.only]:
        races = [(run_race(sides, name, args), AIMS[name]) for name in names]
        publish("races", race_table(races, machine))
    if "scaling" in args.only:
        rows = table([scaling_row(sides, model) for model in TRAINED])
        publish("scaling", f"Commit `{machine.commit}`.\n\n{rows}\n\n{depth_sentence(sides)}")
    if "gemm" in args.only:
        program = ROOT / "build-gemm/gemm_bench"
        report = json_of(program, "--threads", machine.threads, "--rounds", args.pairs)
        publish("gemm", gemm_tables(report, machine))


if __name__ == "__main__":
    main()
