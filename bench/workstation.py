"""The built-in workloads beside their peers, and all of `micro`."""

import os
import re
import shutil
import statistics
from collections.abc import Callable

from bench.common import comparison, figure, half_width, output, run, scratch

CPU = str(max(os.sched_getaffinity(0)))
Figures = dict[str, float]


def ours(workload: str, *metrics: str) -> Figures:
    report, _ = run("-w", workload, "--vary", "placebo", "--rounds", "5", "--pin", CPU)
    return {name: comparison(report, workload, name)["baseline"]["value"] for name in metrics}


def beside(peer: str, theirs: Callable[[], Figures], workload: str, target: str) -> None:
    """Takes turns with the peer, so that drift falls on both."""
    pairs = [(found := theirs(), ours(workload, *found)) for _ in range(5)]
    for metric in pairs[0][0]:
        ratio = statistics.median(mine[metric] / other[metric] for other, mine in pairs)
        figure(f"{workload} {metric} / {peer}", f"{ratio:.3f}x", target)


def perf_bench(workload: str, arguments: str, loops: int, target: str) -> None:
    def seconds() -> Figures:
        text = output("taskset", "-c", CPU, "perf", "bench", *arguments.split(), "-l", str(loops))
        return {"time": float(re.findall(r"([\d.]+) usecs/op", text)[0]) * 1e-6}

    beside(f"perf bench {arguments}", seconds, workload, target)


def syscall() -> None:
    perf_bench("syscall", "syscall basic", 2_000_000, "within 5%")


def pipe() -> None:
    perf_bench("pipe", "sched pipe", 100_000, "within 10%")


def per_character() -> None:
    def rates() -> Figures:
        program = shutil.which("bonnie++") or "/usr/sbin/bonnie++"
        user = ["-u", "0:0"] if os.geteuid() == 0 else []
        with scratch() as folder:
            options = ["-q", "-r", "0", "-s", "32", "-n", "0", "-d", str(folder), *user]
            cells = output("taskset", "-c", CPU, program, *options).split(",")
        # Format 1.98 gives these in KiB a second.
        return {"byte-write": float(cells[9]) * 1024, "byte-read": float(cells[15]) * 1024}

    beside("bonnie++", rates, "files", "within 15%")


def micro() -> None:
    report, seconds = run("-w", "micro", "--vary", "seccomp")
    widths = [half_width(row) for row in report["comparisons"]]
    figure(f"micro under one factor, {len(widths)} rows", f"{seconds:.1f} s", "at most 60 s")
    figure("its median half-width", f"{statistics.median(widths):.2%}", "at most 2%")
    figure("its widest half-width", f"{max(widths):.2%}")


PARTS = [syscall, pipe, per_character, micro]
