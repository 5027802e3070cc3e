"""Prediction against measurement, what counting costs a server, and the report of a large fleet.

$SPECTAX_BENCH_SHORT cuts every part down to a check that it runs.
"""

import contextlib
import csv
import io
import json
import os
import random
import shlex
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.common import ROOT, Json, binary, comparison, figure, kernel, output, scratch

SHORT = "SPECTAX_BENCH_SHORT" in os.environ
# An error of a quarter is allowed, or of one point where that is more.
SMALL_COST = 0.04
UNIT_COSTS = ("-w", "quick", "-w", "working-set")

# Without rewrites and with few keys, Redis does the same work in a short run as in a long one.
REDIS = {"use": "redis", "keys": "10000", "rewrite": "64G"}
SERVERS = {
    "redis": ("redis-server", REDIS),
    "redis-P32": ("redis-server", {**REDIS, "pipeline": "32"}),
    "nginx": ("nginx", {"use": "nginx"}),
}
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) { return puts(strchr(words[count - 1], atoi(*words))); }
"""

# A change and the ends of its interval.
Estimate = tuple[float, float, float]
# By the levels that were switched, and the workload.
Estimates = dict[tuple[str, str], Estimate]


@dataclass
class Row:
    levels: str
    workload: str
    predicted: Estimate
    measured: Estimate

    def error(self) -> float:
        return abs(self.predicted[0] - self.measured[0]) / max(abs(self.measured[0]), SMALL_COST)

    def overlaps(self) -> bool:
        return self.predicted[1] <= self.measured[2] and self.measured[1] <= self.predicted[2]


def commands(folder: Path, emulated: bool) -> dict[str, list[str]]:
    size = 1 if emulated else 3
    compile_all = "; ".join([f"cc -O2 -c -o /dev/null {folder}/unit.c"] * size)
    return {
        "dd": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={20_000 * size**2}"],
        "compile": ["sh", "-ec", compile_all],
        "awk": ["awk", f"BEGIN {{ for (i = 0; i < {500_000 * size}; i++) sum += i }}"],
    }


def spectax(folder: Path, *arguments: str) -> str:
    return output("env", f"XDG_STATE_HOME={folder}", binary(), *arguments, cwd=folder)


def estimate(row: Json) -> Estimate:
    low, high = row["interval"]
    return row["change"], low, high


def switched(levels: Json) -> str:
    return ", ".join(f"{f}={level}" for f, level in levels.items() if level not in ("off", "0ns"))


def workloads(folder: Path, emulated: bool) -> tuple[list[Json], list[Json]]:
    """The servers and the commands. Short turns keep the machine's drift out of the pairs."""
    (folder / "unit.c").write_text(SOURCE)
    turn = "1s" if emulated else "250ms"
    return (
        [{"name": name, "time": turn, **options} for name, (_, options) in SERVERS.items()],
        [{"name": name, "command": words} for name, words in commands(folder, emulated).items()],
    )


def experiment(folder: Path, head: str, tables: list[Json]) -> str:
    lines = ["version = 1", head]
    for table in tables:
        lines += ["[[workload]]", *(f"{key} = {json.dumps(v)}" for key, v in table.items())]
    (folder / "experiment.toml").write_text("\n".join(lines))
    return "experiment.toml"


def analysed(folder: Path, table: list[Json]) -> Json:
    with (folder / "table.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    report: Json = json.loads(spectax(folder, "report", "table.csv", "--format", "json"))
    return report


def measured(folder: Path, results: str, factors: list[str]) -> Estimates:
    """The change in CPU time: a server's for each request, and a command's user plus sys."""
    times: dict[tuple[str, str, str], float] = defaultdict(float)
    for row in csv.DictReader(io.StringIO(spectax(folder, "report", results, "--format", "csv"))):
        if row["metric"] in (["cpu"] if row["workload"] in SERVERS else ["user", "sys"]):
            levels = switched({factor: row[factor] for factor in factors}) or "none"
            times[levels, row["workload"], row["round"]] += float(row["value"])
    table = [
        {"change": levels, "workload": workload, "round": number, "value": value}
        for (levels, workload, number), value in times.items()
    ]
    rows = analysed(folder, table)["comparisons"]
    return {(row["other"]["levels"]["change"], row["workload"]): estimate(row) for row in rows}


def descendant(ancestor: int, program: str) -> int | None:
    """The first below `ancestor` that runs `program`."""
    family = [ancestor]
    for pid in family:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().strip() == program:
                return pid
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                family += map(int, children.read_text().split())
    return None


def watch_server(folder: Path, name: str, seconds: int) -> str:
    """`predict` on a server that the built-in workload keeps under its usual load."""
    program, options = SERVERS[name]
    settings = "".join(f",{key}={value}" for key, value in options.items() if key != "use")
    workload = f"{options['use']}:time={1300 * seconds}ms{settings}"
    run = ["env", f"XDG_STATE_HOME={folder}", binary(), "run", "-w", workload, "--rounds", "1"]
    watch = [binary(), "predict", "costs.jsonl", "--format", "json", "--time", str(seconds)]
    # A run that is sized by a count can end early.
    for _ in range(3):
        quiet = subprocess.DEVNULL
        with subprocess.Popen(run, cwd=folder, stdout=quiet, stderr=quiet) as load:
            while not (server := descendant(load.pid, program)):
                if load.poll() is not None:
                    raise SystemExit(f"{shlex.join(run)} started no {program}")
                time.sleep(0.1)
            time.sleep(seconds / 4)
            done = subprocess.run(
                [*watch, "--pid", str(server)], cwd=folder, capture_output=True, text=True
            )
            load.terminate()
        if done.returncode == 0:
            return done.stdout
    raise SystemExit(f"could not watch {name}:\n{done.stderr}")


def predicted(folder: Path, emulated: bool) -> Estimates:
    texts = {name: watch_server(folder, name, 3 if SHORT else 6) for name in SERVERS}
    for name, words in commands(folder, emulated).items():
        # The measured runs are warm too.
        output(*words)
        texts[name] = spectax(folder, "predict", "costs.jsonl", "--format", "json", "--", *words)
    for name, text in texts.items():
        if "that read or write" in text:
            raise SystemExit(f"not all of {name}'s system calls were counted: run this as root")
    return {
        (switched(prediction["levels"]), name): estimate(prediction)
        for name, text in texts.items()
        for prediction in json.loads(text)["predictions"]
    }


def publish(predictions: Estimates, measurements: Estimates) -> list[Row]:
    def cell(figures: Estimate) -> str:
        change, low, high = (100 * share for share in figures)
        return f"{change:+.1f}% ({low:+.1f} … {high:+.1f})"

    rows = [Row(*key, found, measurements[key]) for key, found in predictions.items()]
    print("| change | workload | predicted (range) | measured (95%) | error | ranges meet |")
    print("|:--|:--|--:|--:|--:|:--|")
    for row in sorted(rows, key=lambda row: row.levels):
        cells = [row.levels, row.workload, cell(row.predicted), cell(row.measured)]
        print(
            "|", " | ".join([*cells, f"{row.error():.0%}", "yes" if row.overlaps() else "no"]), "|"
        )
    print(f"\nThe error is a share of the measured cost, or of {SMALL_COST:.0%} if that is more.")
    return rows


def median_error(rows: list[Row]) -> str:
    return f"{statistics.median(row.error() for row in rows):.0%}"


def native() -> None:
    head = 'variants = [{ entry-cost = "0ns" }, { entry-cost = "2000ns" }, { seccomp = "on" }]'
    with scratch() as folder:
        servers, programs = workloads(folder, emulated=False)
        rounds = ("--rounds", "5" if SHORT else "25")
        spectax(
            folder, "run", experiment(folder, head, []), *UNIT_COSTS, *rounds, "-o", "costs.jsonl"
        )
        predictions = predicted(folder, emulated=False)
        measurements: Estimates = {}
        cpu = str(max(os.sched_getaffinity(0)))
        for name, tables, flags in [
            ("servers", servers, ["--budget", "330s"]),
            ("commands", programs, ["--budget", "90s", "--pin", cpu]),
        ]:
            length = flags + ["--rounds", "3"] * SHORT
            spectax(folder, "run", experiment(folder, head, tables), *length, "-o", name)
            measurements |= measured(folder, name, ["entry-cost", "seccomp"])
        rows = publish(predictions, measurements)
    real = [row for row in rows if "entry-cost" not in row.levels]
    figure("prediction, natively: median error", median_error(rows), "at most 25%")
    figure("prediction, natively: median error without entry-cost", median_error(real))


def guest() -> None:
    vm = ("--vm", "--accel", "tcg", "--kernel", kernel())
    with scratch() as folder:
        servers, programs = workloads(folder, emulated=True)
        # Boots are dear, so the unit costs share them with the six workloads.
        tables = [*({"use": name} for name in UNIT_COSTS[1::2]), *servers, *programs]
        everything = experiment(folder, '[[factor]]\nname = "pti"', tables)
        length = ("--rounds", "2" if SHORT else "10")
        spectax(folder, "run", everything, *vm, *length, "-o", "costs.jsonl")
        rows = publish(predicted_in_guest(folder, vm), measured(folder, "costs.jsonl", ["pti"]))
    figure("prediction, in the emulated guest: median error", median_error(rows))


def predicted_in_guest(folder: Path, vm: tuple[str, ...]) -> Estimates:
    """Runs this file in a guest without PTI, and takes what it prints as that command's metrics."""
    # Guests boot without tracefs, to save time. This one needs it to count.
    qemu = folder / "bin/qemu-system-x86_64"
    qemu.parent.mkdir()
    qemu.write_text(
        f"#!{sys.executable}\nimport os, sys\nos.execv({shutil.which(qemu.name)!r}, "
        "[word.replace('tracer_init_tracefs,', '') for word in sys.argv])\n"
    )
    qemu.chmod(0o755)
    names = [*SERVERS, *commands(folder, emulated=True)]
    metrics = [f"--metric={n}-{i}:s=<{n} {i} (\\S+)>" for n in names for i in range(3)]
    settings = [f"PYTHONPATH={ROOT}", f"SPECTAX={binary()}", *["SPECTAX_BENCH_SHORT="] * SHORT]
    inside = ["env", *settings, sys.executable, "-m", "bench.production", str(folder)]
    run = ["run", *vm, "--vary", "pti=off", "--rounds", "1", "--format", "json", *metrics]
    path = f"PATH={qemu.parent}:{os.environ['PATH']}"
    private = f"XDG_STATE_HOME={folder}"
    text = output("env", path, private, binary(), *run, "--", *inside, cwd=folder)
    found = {row["metric"]: row["value"] for row in json.loads(text)["summaries"]}
    return {("pti=on", n): (found[f"{n}-0"], found[f"{n}-1"], found[f"{n}-2"]) for n in names}


@contextlib.contextmanager
def running(*command: str) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def counting() -> None:
    """Requests a second of a saturated Redis, watched and not, in shuffled pairs."""
    order, table = random.Random(1), []
    with scratch() as folder:
        address = str(folder / "redis")
        spectax(folder, "run", "--vary", "seccomp", "-w", "syscall", "--rounds", "3", "-o", "costs")
        serve = ["redis-server", "--port", "0", "--unixsocket", address, "--save", ""]
        with running(*serve) as server, socket.socket(socket.AF_UNIX) as control:
            while control.connect_ex(address):
                time.sleep(0.05)

            def requests() -> int:
                control.sendall(b"INFO stats\r\n")
                return int(control.recv(65536).split(b"total_commands_processed:")[1].split()[0])

            with running("redis-benchmark", "-s", address, "-t", "get", "-n", "2000000000", "-q"):
                time.sleep(1)
                for number in range(3 if SHORT else 40):
                    for watched in order.sample(["no", "yes"], 2):
                        before, start = requests(), time.monotonic()
                        if watched == "yes":
                            spectax(
                                folder, "predict", "costs", "--pid", str(server), "--time", "2s"
                            )
                        else:
                            time.sleep(2)
                        rate = (requests() - before) / (time.monotonic() - start)
                        row = {"watched": watched, "workload": "redis", "round": number}
                        table.append({**row, "value": 1 / rate})
        table.sort(key=lambda row: str(row["watched"]))
        change, low, high = estimate(comparison(analysed(folder, table), "redis"))
    figure("counting slows a busy Redis by", f"{change:.1%}", "at most 3%")
    figure("its 95% interval", f"{low:.1%} … {high:.1%}")


def fleet() -> None:
    """Copies of one real run, each host with noise of its own, on four kernels."""
    hosts, noise = 1000, random.Random(1)
    with scratch() as folder:
        spectax(folder, "run", "--vary", "seccomp", "-w", "quick", "--rounds", "20", "-o", "one")
        state = json.loads(spectax(folder, "inspect", "--format", "json"))
        lines = (folder / "one").read_text().splitlines()
        (folder / "fleet").mkdir()
        for host in range(hosts):
            records = [json.loads(line) for line in lines]
            for record in records:
                for reading in record.get("round", {}).get("readings", []):
                    for value in reading["values"]:
                        value[1] *= noise.lognormvariate(0, 0.02)
            state["kernel"]["release"] = f"6.{host % 4}"
            (folder / f"fleet/h{host}.json").write_text(json.dumps(state, indent=2))
            text = "".join(json.dumps(record) + "\n" for record in records)
            (folder / f"fleet/h{host}.jsonl").write_text(text)
        start = time.monotonic()
        report = spectax(folder, "report", "--fleet", "fleet")
        seconds = time.monotonic() - start
    if f"{hosts} hosts in 4 groups" not in report or "unread" in report:
        raise SystemExit(f"the fleet's report is wrong:\n{report}")
    figure("1,000 hosts' results and inspect files: time", f"{seconds:.2f} s", "under 5 s")


PARTS = [native, guest, counting, fleet]

if __name__ == "__main__":
    for (_, workload_name), figures in predicted(Path(sys.argv[1]), emulated=True).items():
        print(*(f"<{workload_name} {index} {share:f}>" for index, share in enumerate(figures)))
