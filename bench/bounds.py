"""`predict` without results, in an emulated guest, against the measured cost of `mitigations`.

The guest has no tracefs, so only reads and writes are counted, as for a user without root.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from bench import production
from bench.common import ROOT, Json, binary, figure, guest, scratch
from bench.production import SHORT, Estimate, cell, spectax

SERVERS = ("redis", "nginx")
COMPUTATION = {
    "awk": ["awk", "BEGIN { for (i = 0; i < 4e6; i++) sum += i }"],
    "perl": ["perl", "-e", "$sum += $_ for 1 .. 3e6"],
}
COMMANDS = {
    **COMPUTATION,
    "hash-table": ["awk", "BEGIN { for (i = 0; i < 1e5; i++) seen[i * 7919 % 1000003] = i }"],
    "gzip": ["sh", "-c", "seq 100000 | gzip | wc -c"],
    "forks": ["sh", "-c", "for i in $(seq 10); do /bin/true; done"],
    "du": ["du", "-s", "/usr/include/linux"],
    "dd-1": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=5000"],
    "dd-1M": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=100"],
}
# An endless computation, watched with --pid and the default time.
RUNNING = "running"
NAMES = [*SERVERS, *COMMANDS, RUNNING]


def truth(folder: Path) -> dict[str, Estimate]:
    tables = production.workloads(SERVERS, COMMANDS)
    everything = production.experiment(folder, '[[factor]]\nname = "mitigations"', tables)
    rounds = "3" if SHORT else "8"
    spectax(folder, "run", everything, *guest(), "--rounds", rounds, "-o", "truth.jsonl")
    measured = production.measured(folder, "truth.jsonl", ["mitigations"])
    return {name: estimate for (_, name), estimate in measured.items()}


def watch_all(folder: Path) -> None:
    """Runs in the guest, and prints what `bounds` takes as this command's metrics."""
    found: dict[str, Json] = {name: production.watch_server(folder, name, 3) for name in SERVERS}
    found |= {name: production.watch_command(folder, words) for name, words in COMMANDS.items()}
    with subprocess.Popen(["awk", "BEGIN { for (;;) sum += i++ }"]) as endless:
        start = time.monotonic()
        text = spectax(folder, "predict", "--format", "json", "--pid", str(endless.pid))
        print(f"<seconds {time.monotonic() - start}>")
        endless.kill()
    for name, forecast in {**found, RUNNING: json.loads(text)}.items():
        # A metric must be over zero.
        low, high = (1 + end for end in forecast["predictions"][0]["interval"])
        print(f"<{name}-low {low}> <{name}-high {high}>")


def bounds(folder: Path) -> tuple[dict[str, Estimate], float]:
    """Also the seconds that a watch takes."""
    keys = ["seconds", *(f"{name}-{end}" for name in NAMES for end in ("low", "high"))]
    metrics = [f"--metric={key}:s=<{key} (\\S+)>" for key in keys]
    settings = [f"PYTHONPATH={ROOT}", f"SPECTAX={binary()}"]
    inside = ["env", *settings, sys.executable, "-m", "bench.bounds", str(folder)]
    once = ["--rounds", "1", "--warmup", "0", "--timeout", "30m", "--format", "json"]
    report = json.loads(spectax(folder, "run", *guest(), *once, *metrics, "--", *inside))
    found = {row["metric"]: row["value"] for row in report["summaries"]}
    ends: dict[str, Estimate] = {
        name: (None, found[f"{name}-low"] - 1, found[f"{name}-high"] - 1) for name in NAMES
    }
    return ends, found["seconds"]


def publish(measured: dict[str, Estimate], predicted: dict[str, Estimate], seconds: float) -> None:
    print("| workload | bounds | measured (95%) | holds the estimate | meets the interval |")
    print("|:--|--:|--:|:--|:--|")
    held = met = 0
    for name, (change, least, most) in measured.items():
        _, low, high = predicted[name]
        holds, meets = change is not None and low <= change <= high, low <= most and least <= high
        held, met = held + holds, met + meets
        answers = ["yes" if answer else "no" for answer in (holds, meets)]
        print("|", " | ".join([name, cell(predicted[name]), cell(measured[name]), *answers]), "|")
    figure("bounds that hold the measured cost", f"{held} of {len(measured)}", "9 of 10")
    figure("bounds that meet its 95% interval", f"{met} of {len(measured)}")
    for name in [*COMPUTATION, RUNNING]:
        figure(f"pure computation, {name}: high end", f"{predicted[name][2]:.1%}", "under 3%")
    figure("a process is answered for in", f"{seconds:.1f} s", "under 15 s")


def emulated() -> None:
    with scratch() as folder:
        publish(truth(folder), *bounds(folder))


PARTS = [emulated]

if __name__ == "__main__":
    watch_all(Path(sys.argv[1]))
