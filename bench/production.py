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
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.common import Json, binary, comparison, figure, output, scratch

SHORT = "SPECTAX_BENCH_SHORT" in os.environ
# An error of a quarter is allowed, or of one point where that is more.
SMALL_COST = 0.04
UNIT_COSTS = ("-w", "quick", "-w", "working-set")

# Without rewrites and with few keys, Redis does the same work in a short run as in a long one.
REDIS = {"use": "redis", "keys": "10000", "rewrite": "64G"}
SERVERS = {
    "redis": ("redis-server", REDIS),
    "redis-benchmark": ("redis-server", {**REDIS, "client": "redis-benchmark"}),
    "redis-P32": ("redis-server", {**REDIS, "pipeline": "32"}),
    "nginx": ("nginx", {"use": "nginx"}),
    "haproxy": ("haproxy", {"use": "haproxy"}),
    "apache": ("apache2", {"use": "apache"}),
    "postgresql": ("postgres", {"use": "postgresql"}),
}
# No constant of the model was chosen with these in view.
UNSEEN = ("haproxy", "apache", "postgresql")
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) { return puts(strchr(words[count - 1], atoi(*words))); }
"""

# A change, if there is a figure for it, and the ends of its interval.
Estimate = tuple[float | None, float, float]
# By the levels that were switched, and the workload.
Estimates = dict[tuple[str, str], Estimate]


@dataclass
class Row:
    levels: str
    workload: str
    predicted: Estimate
    measured: Estimate

    def error(self) -> float | None:
        guess, truth = self.predicted[0], self.measured[0]
        if guess is None or truth is None:
            return None
        return abs(guess - truth) / max(abs(truth), SMALL_COST)

    def overlaps(self) -> bool:
        return self.predicted[1] <= self.measured[2] and self.measured[1] <= self.predicted[2]


def commands(folder: Path) -> dict[str, list[str]]:
    (folder / "unit.c").write_text(SOURCE)
    return {
        "dd": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=180000"],
        "compile": ["sh", "-ec", "; ".join([f"cc -O2 -c -o /dev/null {folder}/unit.c"] * 3)],
        "awk": ["awk", "BEGIN { for (i = 0; i < 1500000; i++) sum += i }"],
    }


def spectax(folder: Path, *arguments: str) -> str:
    return output("env", f"XDG_STATE_HOME={folder}", binary(), *arguments, cwd=folder)


def estimate(row: Json) -> Estimate:
    low, high = row["interval"]
    return row["change"], low, high


def switched(levels: Json) -> str:
    return ", ".join(f"{f}={level}" for f, level in levels.items() if level not in ("off", "0ns"))


def workloads(servers: Iterable[str], programs: dict[str, list[str]]) -> list[Json]:
    tables: list[Json] = [{"name": name, "time": "250ms", **SERVERS[name][1]} for name in servers]
    return tables + [{"name": name, "command": words} for name, words in programs.items()]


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


def watch_server(folder: Path, name: str, seconds: int, *costs: str) -> Json:
    """`predict` on a server that the built-in workload keeps under its usual load."""
    program, options = SERVERS[name]
    settings = "".join(f",{key}={value}" for key, value in options.items() if key != "use")
    workload = f"{options['use']}:method=sequential,time={4 * seconds}s{settings}"
    run = ["env", f"XDG_STATE_HOME={folder}", binary(), "run", "-w", workload, "--rounds", "3"]
    watch = [binary(), "predict", *costs, "--format", "json", "--time", str(seconds)]
    quiet, complaint = subprocess.DEVNULL, f"there was no {program}"
    with subprocess.Popen(run, cwd=folder, stdout=quiet, stderr=quiet) as load:
        # A watch fails on a process that only sets the server up, and at the end of a round.
        while load.poll() is None:
            time.sleep(0.2)
            if not (server := descendant(load.pid, program)):
                continue
            # Its start and its warm-up are other work.
            time.sleep(2 * seconds)
            done = subprocess.run(
                [*watch, "--pid", str(server)], cwd=folder, capture_output=True, text=True
            )
            if done.returncode == 0:
                load.terminate()
                forecast: Json = json.loads(done.stdout)
                return forecast
            complaint = done.stderr
    raise SystemExit(f"could not watch {shlex.join(run)}:\n{complaint}")


def watch_command(folder: Path, words: list[str], *costs: str) -> Json:
    # The measured runs are warm too.
    output(*words)
    forecast: Json = json.loads(spectax(folder, "predict", *costs, "--format=json", "--", *words))
    return forecast


def predicted(folder: Path) -> Estimates:
    found = {name: watch_server(folder, name, 3, "costs.jsonl") for name in SERVERS}
    for name, words in commands(folder).items():
        found[name] = watch_command(folder, words, "costs.jsonl")
    if "that read or write" in json.dumps(found):
        raise SystemExit("not all system calls were counted: run this as root")
    return {
        (switched(prediction["levels"]), name): estimate(prediction)
        for name, forecast in found.items()
        for prediction in forecast["predictions"]
    }


def cell(figures: Estimate) -> str:
    change, low, high = figures
    ends = f"{100 * low:+.1f} … {100 * high:+.1f}"
    return f"{ends}%" if change is None else f"{change:+.1%} ({ends})"


def publish(predictions: Estimates, measurements: Estimates) -> None:
    rows = [Row(*key, found, measurements[key]) for key, found in predictions.items()]
    print("| change | workload | predicted (range) | measured (95%) | error | ranges meet |")
    print("|:--|:--|--:|--:|--:|:--|")
    for row in sorted(rows, key=lambda row: row.levels):
        cells = [row.levels, row.workload, cell(row.predicted), cell(row.measured)]
        missed = "" if row.error() is None else f"{row.error():.0%}"
        print("|", " | ".join([*cells, missed, "yes" if row.overlaps() else "no"]), "|")
    print(f"\nThe error is a share of the measured cost, or of {SMALL_COST:.0%} if that is more.")
    for what, some in [("all", rows), ("unseen", [r for r in rows if r.workload in UNSEEN])]:
        errors = [error for row in some if (error := row.error()) is not None]
        figure(f"{what}: rows with a figure", f"{len(errors)} of {len(some)}")
        if errors:
            figure(f"{what}: median error", f"{statistics.median(errors):.0%}", "at most 25%")
            figure(f"{what}: worst error", f"{max(errors):.0%}")
        figure(f"{what}: ranges meet", f"{sum(row.overlaps() for row in some)} of {len(some)}")


def measure_natively(folder: Path) -> Estimates:
    """Also leaves the unit costs in `costs.jsonl`."""
    head = 'variants = [{ entry-cost = "0ns" }, { entry-cost = "2000ns" }, { seccomp = "on" }]'
    rounds = ("--rounds", "5" if SHORT else "25")
    spectax(folder, "run", experiment(folder, head, []), *UNIT_COSTS, *rounds, "-o", "costs.jsonl")
    everything = experiment(folder, head, workloads(SERVERS, commands(folder)))
    spectax(folder, "run", everything, *rounds, "-o", "truth.jsonl")
    return measured(folder, "truth.jsonl", ["entry-cost", "seccomp"])


def native() -> None:
    with scratch() as folder:
        measurements = measure_natively(folder)
        publish(predicted(folder), measurements)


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


PARTS = [native, counting, fleet]
