"""Time and memory of `spectax report` on many samples."""

import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.common import binary, figure, scratch

WORKLOADS = 10
LEVELS = ("off", "on")
SAMPLES_A_ROUND = WORKLOADS * len(LEVELS)


def value(noise: random.Random, variant: int) -> float:
    return 1e-3 * (1 + 0.1 * variant) * noise.lognormvariate(0, 0.05)


def table_lines(samples: int) -> Iterator[str]:
    noise = random.Random(1)
    yield "pti,workload,round,value,unit"
    for number in range(samples // SAMPLES_A_ROUND):
        for workload in range(WORKLOADS):
            for variant, level in enumerate(LEVELS):
                yield f"{level},w{workload},{number},{value(noise, variant)},s"


def wide_lines(samples: int) -> Iterator[str]:
    noise = random.Random(1)
    yield "test,run,before (ms),after (ms)"
    for number in range(samples // SAMPLES_A_ROUND):
        for workload in range(WORKLOADS):
            before, after = (1e3 * value(noise, variant) for variant in range(len(LEVELS)))
            yield f"w{workload},{number},{before:.4f},{after:.4f}"


def results_lines(samples: int) -> Iterator[str]:
    noise = random.Random(1)
    names = [f"w{workload}" for workload in range(WORKLOADS)]
    experiment = {
        "design": "matrix",
        "factors": [{"name": "pti"}],
        "variants": [{"pti": level} for level in LEVELS],
        "workloads": names,
        "precision": 0.01,
    }
    header = {"version": 1, "tool": "", "id": "", "started": "", "seed": 1, "linkage": ""}
    yield json.dumps({"spectax": {**header, "experiment": experiment}})
    for name in names:
        row = {"metric": "time", "unit": "s", "better": "lower", "primary": True, "control": False}
        yield json.dumps({"row": {"workload": name, **row}})
    for number in range(samples // SAMPLES_A_ROUND):
        readings = [
            {"variant": variant, "boot": 1, "values": [[workload, value(noise, variant)]]}
            for workload in range(WORKLOADS)
            for variant in range(len(LEVELS))
        ]
        record = {"round": {"number": number, "seconds": 0.1, "readings": readings}}
        yield json.dumps(record, separators=(",", ":"))


def report_once(path: Path) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    program = binary()
    start = time.monotonic()
    # A child of this interpreter would count the interpreter's own memory in its peak.
    command = ["/usr/bin/time", "--format", "%M", program, "report", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    if done.returncode != 0 or done.stdout.count("  worse") != WORKLOADS:
        raise SystemExit(f"the report of {path} is wrong:\n{done.stdout}{done.stderr}")
    return seconds, int(done.stderr.split()[-1]) * 1024 / 1e6


def measure(kind: str, lines: Callable[[int], Iterator[str]]) -> None:
    best = []
    with scratch() as folder:
        for samples in (100_000, 1_000_000):
            path = folder / str(samples)
            with path.open("w") as file:
                file.writelines(line + "\n" for line in lines(samples))
            best.append(min(report_once(path) for _ in range(3)))
    (tenth, _), (seconds, megabytes) = best
    figure(f"a million samples, {kind}: time", f"{seconds:.2f} s", "under 2 s")
    figure(f"a million samples, {kind}: memory", f"{megabytes:.0f} MB", "under 200 MB")
    figure(f"ten times the samples, {kind}: time", f"{seconds / tenth:.1f}x", "about 10x")


def table() -> None:
    measure("table", table_lines)


def results_file() -> None:
    measure("results file", results_lines)


def wide_table() -> None:
    measure("wide table", wide_lines)


def refusal() -> None:
    """Prose, numbers and separators, above the limit for a paste and just under it."""
    noise = random.Random(1)
    words = ["the", "really", "users", "slow", "Time:", "|", "12.5", "3,4", "#", '"x"', "\t"]
    block = "".join(f"so {' '.join(noise.choices(words, k=12))} it\n" for _ in range(20_000))
    for megabytes, target in ((50, "under 2 s"), (30, "")):
        with scratch() as folder:
            path = folder / "noise"
            path.write_text(block * (megabytes * 10**6 // len(block)))
            times = []
            for _ in range(3):
                start = time.monotonic()
                done = subprocess.run([binary(), "report", path], capture_output=True, check=False)
                times.append(time.monotonic() - start)
                if done.returncode != 2:
                    raise SystemExit(f"{megabytes} MB of noise gave exit code {done.returncode}")
        figure(f"{megabytes} MB of noise refused", f"{min(times):.2f} s", target)


PARTS = [table, results_file, wide_table, refusal]
