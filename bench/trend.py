"""`spectax trend` beside Apache Otava, on seeded series."""

import datetime
import functools
import json
import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from bench.common import ROOT, binary, figure, output, scratch

SERIES = 100
NIGHTS = 60
FIRST = datetime.date(2026, 1, 1)

# With its default options. It prints the nights at which each series changes.
OTAVA = """
import json, sys
from otava.series import Metric, Series
def changes(values):
    series = Series("nightly", None, list(range(len(values))), {"x": Metric(-1)}, {"x": values}, {})
    return [int(point.index) for point in series.analyze().change_points["x"]]
print(json.dumps([changes(values) for values in json.load(open(sys.argv[1]))]))
"""

Level = Callable[[int], float]


@functools.cache
def otava_python() -> str:
    """The interpreter that $OTAVA_PYTHON names, or one under target/ that gets Otava."""
    if "OTAVA_PYTHON" in os.environ:
        return os.environ["OTAVA_PYTHON"]
    folder = ROOT / "target/otava"
    output("python3", "-m", "venv", str(folder))
    output(str(folder / "bin/pip"), "install", "--quiet", "apache-otava==0.8.*")
    return str(folder / "bin/python")


def nights(noise: random.Random, level: Level, count: int = NIGHTS) -> list[float]:
    """2% of scatter, and one night in thirty that is 10 to 30% slower."""
    return [
        level(night)
        * noise.lognormvariate(0, 0.02)
        * (noise.uniform(1.1, 1.3) if noise.random() < 1 / 30 else 1)
        for night in range(count)
    ]


def steps(*starts: int) -> Level:
    return lambda night: 1.06 ** sum(night >= start for start in starts)


def day(night: int) -> datetime.date:
    return FIRST + datetime.timedelta(days=night)


def write_table(path: Path, rows: list[list[float]]) -> None:
    lines = [
        f"{day(night)},w{row},{values[night]:.6f},s\n"
        for night in range(len(rows[0]))
        for row, values in enumerate(rows)
    ]
    path.write_text("date,workload,value,unit\n" + "".join(lines))


def ours(folder: Path, values: list[float]) -> list[int | None]:
    """The night of each step, and None for each gradual change."""
    write_table(folder / "nights.csv", [values])
    report = json.loads(output(binary(), "trend", "--format", "json", str(folder / "nights.csv")))
    return [
        None if shift["gradual"] else (datetime.date.fromisoformat(shift["at"]) - FIRST).days
        for shift in report["shifts"]
    ]


def both(levels: list[Level]) -> dict[str, list[list[int | None]]]:
    noise = random.Random(1)
    series = [nights(noise, level) for level in levels]
    with scratch() as folder:
        (folder / "series.json").write_text(json.dumps(series))
        theirs = json.loads(output(otava_python(), "-c", OTAVA, str(folder / "series.json")))
        return {"spectax": [ours(folder, values) for values in series], "Otava": theirs}


def dated(starts: list[tuple[int, ...]], what: str, target: str) -> None:
    def is_near(found: list[int | None], start: int) -> bool:
        return any(night is not None and abs(night - start) <= 2 for night in found)

    for tool, found in both([steps(*own) for own in starts]).items():
        pairs = zip(found, starts, strict=True)
        right = [len(one) == len(own) for one, own in pairs if all(is_near(one, s) for s in own)]
        aim = target if tool == "spectax" else ""
        figure(f"{what} dated within two days: {tool}", f"{len(right)} of {SERIES}", aim)
        figure("  and nothing else reported", f"{sum(right)} of {SERIES}")


def step() -> None:
    dated([(10 + index % 41,) for index in range(SERIES)], "a 6% step", "90")


def two_steps() -> None:
    dated([(15 + index % 10, 35 + index // 10) for index in range(SERIES)], "two steps", "")


def flat() -> None:
    for tool, found in both([steps()] * SERIES).items():
        alarms = sum(map(bool, found))
        figure(f"false alarms: {tool}", f"{alarms} of {SERIES}", "5" if tool == "spectax" else "")
    noise, alarms = random.Random(2), 0
    with scratch() as folder:
        for _ in range(SERIES):
            write_table(folder / "nights.csv", [nights(noise, steps()) for _ in range(60)])
            text = output(binary(), "trend", "--format", "json", str(folder / "nights.csv"))
            alarms += bool(json.loads(text)["shifts"])
    figure("false alarms in reports of 60 rows: spectax", f"{alarms} of {SERIES}", "5")


def drift() -> None:
    for tool, found in both([lambda night: 1 + 0.1 * night / NIGHTS] * SERIES).items():
        figure(f"a drift of 10% seen: {tool}", f"{sum(map(bool, found))} of {SERIES}")
        figure("  as one gradual change", f"{found.count([None])} of {SERIES}")
        figure("  as several changes", f"{sum(len(one) > 1 for one in found)} of {SERIES}")


def write_results(folder: Path, rows: list[list[float]]) -> None:
    """A file for each night, with ten rounds."""
    folder.mkdir()
    experiment = {"design": "matrix", "factors": [], "variants": [{}], "workloads": []}
    row = {"metric": "time", "unit": "s", "better": "lower", "primary": True, "control": False}
    for night in range(len(rows[0])):
        header = {"version": 1, "tool": "", "id": "", "seed": 1, "linkage": ""}
        header |= {"started": f"{day(night)}T03:00:00Z"}
        header |= {"experiment": {**experiment, "precision": 0.01}}
        readings = [{"variant": 0, "values": [[i, own[night]] for i, own in enumerate(rows)]}]
        records: list[object] = [{"spectax": header}]
        records += [{"row": {"workload": f"w{index}", **row}} for index in range(len(rows))]
        records += [{"round": {"number": n, "seconds": 1, "readings": readings}} for n in range(10)]
        (folder / f"{night}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))


def speed() -> None:
    noise = random.Random(1)
    rows = [nights(noise, steps(100 + 10 * row), 1000) for row in range(60)]
    with scratch() as folder:
        write_table(folder / "a table", rows)
        write_results(folder / "results files", rows)
        for name in ("a table", "results files"):
            program, start = binary(), time.monotonic()
            output(program, "trend", str(folder / name))
            seconds = time.monotonic() - start
            figure(f"1,000 nights of 60 rows in {name}, seconds", f"{seconds:.2f}", "2")
        (folder / "series.json").write_text(json.dumps(rows[:6]))
        python, start = otava_python(), time.monotonic()
        output(python, "-c", OTAVA, str(folder / "series.json"))
        figure("a tenth of those rows in Otava, seconds", f"{time.monotonic() - start:.2f}")


PARTS = [step, flat, two_steps, drift, speed]
