"""What the benchmarks share: the binary, running things, and printing figures."""

import contextlib
import functools
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "ff194d6"
Json = dict[str, Any]


@functools.cache
def binary() -> str:
    """The release build, or the binary that $SPECTAX names."""
    if "SPECTAX" in os.environ:
        return str(Path(os.environ["SPECTAX"]).resolve())
    subprocess.run(["cargo", "build", "--release", "--locked", "-q"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/spectax")


@functools.cache
def released() -> str:
    """The first release, built from the history, or the binary that $SPECTAX_RELEASED names."""
    if "SPECTAX_RELEASED" in os.environ:
        return str(Path(os.environ["SPECTAX_RELEASED"]).resolve())
    source = ROOT / "target/released"
    source.mkdir(parents=True, exist_ok=True)
    output("git", "archive", "--output", str(source / "source.tar"), RELEASE, cwd=ROOT)
    output("tar", "xf", "source.tar", cwd=source)
    output("cargo", "build", "--release", "--locked", "--target-dir", "target", cwd=source)
    return str(source / "target/release/spectax")


@functools.cache
def kernel() -> str:
    """The image of the kernel that guests boot."""
    return (
        os.environ.get("SPECTAX_TEST_KERNEL") or output(str(ROOT / "scripts/test-kernel")).strip()
    )


def guest() -> list[str]:
    """The flags for an emulated guest of that kernel."""
    return ["--vm", "--accel", "tcg", "--kernel", kernel()]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="spectax-bench-") as folder:
        yield Path(folder)


def output(*command: str, cwd: Path | None = None) -> str:
    """The stdout of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def run(
    *arguments: str, program: str | None = None, cwd: Path | None = None, verb: str = "run"
) -> tuple[Json, float]:
    """The JSON report of `spectax run`, and the seconds that it took."""
    program = program or binary()
    with scratch() as folder:
        private = f"XDG_STATE_HOME={folder}"
        start = time.monotonic()
        command = ["env", private, program, verb, "--format", "json", *arguments]
        text = output(*command, cwd=cwd or folder)
        return json.loads(text), time.monotonic() - start


def comparison(report: Json, workload: str, metric: str | None = None) -> Json:
    """The workload's first comparison of this metric, or of a primary one."""
    rows: list[Json] = report["comparisons"]
    return next(
        row
        for row in rows
        if row["workload"] == workload and (row["metric"] == metric if metric else row["primary"])
    )


def half_width(row: Json) -> float:
    """Half of a comparison's interval, relative to its estimate. A single round has none."""
    if row["interval"] is None:
        return math.inf
    low, high = row["interval"]
    return float(((1 + high) / (1 + low)) ** 0.5 - 1)


def figure(what: str, value: str, target: str = "") -> None:
    print(f"{what:<58} {value:>14}   {target and f'(target: {target})'}".rstrip(), flush=True)
