"""Turns the results of races into the Markdown of docs/performance.md."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any

Json = dict[str, Any]


@dataclass
class Machine:
    description: str
    threads: int
    peak_flops: float
    commit: str


def spread(ratios: list[float]) -> Json:
    return {"median": median(ratios), "min": min(ratios), "max": max(ratios)}


@dataclass
class Race:
    work: str
    peer: str
    difference: float | None = None  # Between the two sides' results.
    bytes_read: float = 0  # In a step, if that and not arithmetic is what limits it.
    bandwidths: list[float] = field(default_factory=list)  # Then measured before each timing.
    ours: list[Json] = field(default_factory=list)  # One report for each pair.
    theirs: list[Json] = field(default_factory=list)

    def add(self, ours: Json, theirs: Json) -> str:
        self.ours.append(ours)
        self.theirs.append(theirs)
        return (
            f"{self.work}: Impel {ours['step_ms']:.3f} ms, {self.peer} {theirs['step_ms']:.3f} ms"
        )

    @property
    def speedup(self) -> Json:
        pairs = zip(self.ours, self.theirs, strict=True)
        return spread([theirs["step_ms"] / ours["step_ms"] for ours, theirs in pairs])


def replace_section(page: str, section: str, text: str) -> str:
    begin, end = f"<!-- begin {section} -->\n", f"<!-- end {section} -->"
    start = page.index(begin) + len(begin)
    return page[:start] + text + "\n" + page[page.index(end, start) :]


def table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def heading(machine: Machine, peers: str, peak_gflops: float, pairs: int) -> str:
    return (
        f"Commit `{machine.commit}` against {peers}, at least {pairs} timings of each.\n"
        f"{machine.description}; {machine.threads} threads; "
        f"measured FMA peak {peak_gflops:.0f} GFLOP/s."
    )


def with_range(spread: Json) -> str:
    return f"**{spread['median']:.2f}** ({spread['min']:.2f} to {spread['max']:.2f})"


def typical(runs: list[Json], key: str) -> float:
    return float(median(run[key] for run in runs))


def race_row(race: Race, aim: float, machine: Machine) -> dict[str, str]:
    seconds = typical(race.ours, "step_ms") / 1e3
    limit = f"{race.ours[0]['flops'] / seconds / machine.peak_flops:.0%} of FMA peak"
    if race.bytes_read:
        pairs = zip(race.ours, race.bandwidths, strict=True)
        shares = spread([1e3 * race.bytes_read / run["step_ms"] / rate for run, rate in pairs])
        limit = "{median:.0%} ({min:.0%} to {max:.0%})".format(**shares)
        limit += f" of {median(race.bandwidths) / 1e9:.0f} GB/s"
    memory = ""
    if "peak_bytes" in race.theirs[0]:
        ours, theirs = (typical(side, "peak_bytes") for side in (race.ours, race.theirs))
        memory = f"{ours / 2**20:.0f} MiB, {ours / theirs:.2f}"
    return {
        "Work": race.work,
        "Peer": race.peer,
        "Impel, ms": f"{1e3 * seconds:.4g}",
        "Peer, ms": f"{typical(race.theirs, 'step_ms'):.4g}",
        "Times as fast": with_range(race.speedup),
        "Aim": f"{aim}: {'met' if race.speedup['median'] >= aim else 'missed'}",
        "Share of the limit": limit,
        "Peak memory, and over the peer's": memory,
        "Results differ by": "" if race.difference is None else f"{race.difference:.0e}",
    }


def race_table(races: list[tuple[Race, float]], machine: Machine) -> str:
    fewest = min(len(race.ours) for race, _ in races)
    title = heading(machine, "each peer", machine.peak_flops / 1e9, fewest)
    rows = table([race_row(race, aim, machine) for race, aim in races])
    return f"{title}\n\n{rows}"


def shape_row(model: str, shape: Json) -> dict[str, str]:
    gflops = {name: spread["median"] for name, spread in shape["gflops"].items()}
    return {
        "Model": f"`{model}`",
        "m x n x k": f"{shape['m']} x {shape['n']} x {shape['k']}",
        "Form": shape["transposes"],
        "Impel": f"{gflops['impel']:.0f}",
        "oneDNN": f"{max(gflops['onednn_matmul'], gflops['onednn_sgemm']):.0f}",
        "OpenBLAS": f"{gflops['openblas']:.0f}",
        "Times as fast as the better": with_range(shape["speedup"]),
        "Share of FMA peak": f"{shape['share_of_peak']:.0%}",
    }


def gemm_tables(report: Json, machine: Machine) -> str:
    # OpenBLAS describes itself, with the kernels that it chose.
    peers = "oneDNN {onednn} and `{openblas}`".format(**report["versions"])
    groups = report["groups"]
    means = [
        {
            "Shapes of": f"`{group['name']}`",
            "Times as fast as the better peer, geometric mean": with_range(group["speedup"]),
        }
        for group in groups
    ]
    parts = [
        heading(machine, peers, report["peak_gflops"], report["rounds"]),
        table(means),
        "Each shape, in GFLOP/s:",
        table([shape_row(group["name"], shape) for group in groups for shape in group["shapes"]]),
    ]
    return "\n\n".join(parts)
