"""Whether `explain` finds causes that were planted, and names none where there is none."""

import multiprocessing
import os
import re
import resource
import statistics
from pathlib import Path

from bench.common import ROOT, Json, binary, comparison, figure, guest, output, run, scratch

TRIES = int(os.environ.get("TRIES", "100"))
GROWN = 15
CALLS = 20000


def build(folder: Path, *flags: str) -> str:
    source = str(ROOT / "tests/fixtures/planted.c")
    output("cc", "-O1", "-fno-omit-frame-pointer", *flags, "-o", "planted", source, cwd=folder)
    return str(folder / "planted")


def explain(*arguments: str) -> tuple[Json, float]:
    return run(*arguments, verb="explain")


def causes(report: Json, kind: str) -> list[Json]:
    return [cause for cause in report["causes"] if cause["kind"] == kind]


def first(report: Json, kind: str) -> str:
    return str(next((cause["name"] for cause in causes(report, kind)), "nothing"))


def cpu_time(report: Json) -> float:
    """Of one run of the baseline."""
    rows = (comparison(report, "planted", part) for part in ("user", "sys"))
    return float(sum(row["baseline"]["value"] for row in rows))


def function() -> None:
    """The truth is the planted share of the CPU time that the baseline took in the same run."""
    errors, times, tries = [], [], max(TRIES // 20, 3)
    with scratch() as folder:
        program = build(folder)
        for _ in range(tries):
            report, seconds = explain("--vary", f"env.GROW=0,{GROWN}", "--", program)
            times.append(seconds)
            if first(report, "function") == "smaller":
                truth = GROWN / 100 * cpu_time(report)
                errors.append(abs(causes(report, "function")[0]["added"] / truth - 1))
    figure("the function that grew is named first", f"{len(errors)} of {tries}", "all")
    figure("the worst error in its size", f"{max(errors, default=1):.1%}", "25%")
    figure("the longest try", f"{max(times):.1f} s", "30 s")


def calls() -> None:
    with scratch() as folder:
        levels = f"env.CALLS=1000,{1000 + CALLS}"
        report, _ = explain("--vary", levels, "--rounds", "12", "--", build(folder))
    figure("the system call that is named first", first(report, "syscall"), "getppid")
    for cause in causes(report, "syscall")[:1]:
        before, after = cause["calls"]
        figure(f"extra calls counted, of {CALLS}", f"{after - before:.0f}", "within 5%")


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def perf_diff(folder: Path, program: str, grown: int, runs: int) -> tuple[str, float]:
    """The top line of `perf diff`: its function, and by how many points its share moved."""
    for side, percent in (("before", 0), ("after", grown)):
        loop = f"for run in $(seq {runs}); do GROW={percent} {program}; done"
        record = ["perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock"]
        output(*record, "-o", side, "sh", "-c", loop, cwd=folder)
    text = output("perf", "diff", "-c", "delta-abs", "before", "after", cwd=folder)
    top = re.search(r"([+-]\d+\.\d+)%.*\[.\] (\S+)", text)
    return (top[2], abs(float(top[1]))) if top else ("nothing", 0.0)


def trial(grown: int) -> tuple[Json, tuple[str, float]]:
    """Ten rounds of `explain`. Then `perf record` gets as much CPU time as they took."""
    with scratch() as folder:
        program = build(folder, f"-DUSUAL_CALLS={CALLS // 2}")
        factor, start = f"env.GROW=0,{grown}" if grown else "placebo", children_cpu()
        report, _ = explain("--vary", factor, "--rounds", "10", "--", program)
        runs = int((children_cpu() - start) / 2 / cpu_time(report))
        return report, perf_diff(folder, program, grown, runs)


def placebo() -> None:
    """Four tries run at once, so each has busy neighbours."""
    ours: dict[int, list[Json]] = {GROWN: [], 0: []}
    theirs: dict[int, list[tuple[str, float]]] = {GROWN: [], 0: []}
    plan = [GROWN] * (TRIES // 5) + [0] * TRIES
    binary()
    with multiprocessing.get_context("fork").Pool(4) as pool:
        for grown, (report, top) in zip(plan, pool.imap(trial, plan), strict=True):
            ours[grown].append(report)
            theirs[grown].append(top)
    planted = len(ours[GROWN])
    found = sum(first(report, "function") == "smaller" for report in ours[GROWN])
    figure("spectax: the planted function is first", f"{found} of {planted}")
    named = sum(bool(report["causes"]) for report in ours[0])
    figure("spectax: a placebo names a cause", f"{named} of {TRIES}", "at most 5%")
    found = sum(name == "smaller" for name, _ in theirs[GROWN])
    figure("perf diff: the planted function is first", f"{found} of {planted}")
    # The highest that passes every planted try, which is the one most in its favour.
    threshold = min(points for _, points in theirs[GROWN])
    named = sum(points >= threshold for _, points in theirs[0])
    figure(f"perf diff: a placebo's top line passes {threshold} points", f"{named} of {TRIES}")
    moves = [points for _, points in theirs[0]]
    spread = f"{statistics.median(moves):.1f}, {max(moves):.1f}"
    figure("perf diff: its median and largest move, in points", spread)


def pti() -> None:
    with scratch() as folder:
        program = build(folder, "-static", "-DUSUAL_CALLS=5000")
        report, seconds = explain(*guest(), "--vary", "pti", "--rounds", "6", "--", program)
    for cause in causes(report, "function")[:4]:
        figure(f"{cause['name']} ({cause['place']})", f"{cause['added'] * 1e3:+.1f} ms")
    figure("ranks first for PTI", first(report, "function"), "kernel entry or exit")
    figure("in", f"{seconds:.0f} s")


PARTS = [function, calls, placebo, pti]
