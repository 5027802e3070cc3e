"""Emulated guests side by side: how narrow the intervals are, and whether they hold the truth."""

import math
import os
import statistics

from bench.common import comparison, figure, guest, half_width, released, run


def syscall() -> None:
    flags = [*guest(), "--vary", "pti", "-w", "syscall", "--rounds", "10"]
    (new, ours), (old, theirs) = run(*flags), run(*flags, program=released())
    widths = [half_width(comparison(report, "syscall")) for report in (new, old)]
    figure(
        f"PTI on syscall: half-width; the release's is {widths[1]:.1%}", f"{widths[0]:.1%}", "3%"
    )
    figure(f"its time, against the release's {theirs:.0f} s", f"{ours / theirs:.2f}x", "at most 1x")


def breakdown() -> None:
    report, seconds = run(*guest(), "--breakdown", "-w", "quick", "--budget", "5m")
    figure("--breakdown -w quick", f"{seconds:.0f} s", "at most 300 s")
    bill = next(bill for bill in report["bills"] if bill["workload"] == "syscall")
    share = next(item["share"] for item in bill["items"] if item["factor"] == "pti")
    low, high = share["interval"]
    figure("PTI's share of syscall", f"{share['value']:.1%} ±{(high - low) / 2:.1%}", "±5%")


def study(name: str) -> None:
    report, seconds = run(*guest(), "--study", name, "--budget", "10m", "--precision", "3%")
    rows = [row for row in report["comparisons"] if row["primary"] and not row["control"]]
    widths = [half_width(row) for row in rows]
    for row, width in zip(rows, widths, strict=True):
        levels = " ".join(row["other"]["levels"].values())
        low, high = row["interval"] or (math.nan, math.nan)
        ends = f"({low:+.1%} … {high:+.1%}) ±{width:.1%}"
        change = f"{row['change'] or 0:+.1%} {ends} {row['verdict']}"
        figure(f"  {row['workload']} {row['metric']}, {levels}, n={row['other']['n']}", change)
    narrow = sum(width <= 0.05 for width in widths)
    figure(
        f"{name}: primary rows within 5% after {seconds:.0f} s", f"{narrow} of {len(rows)}", "all"
    )
    figure(f"{name}: median and widest", f"{statistics.median(widths):.1%}, {max(widths):.1%}")


def redis() -> None:
    study("redis")


def proxy() -> None:
    study("proxy")


def web() -> None:
    study("web")


def workstation() -> None:
    study("workstation")


def false_alarms() -> None:
    """Two equal guests. With no margin, any `worse` or `better` is false. $TRIES sets the runs."""
    # Words that the kernel accepts, and that change only what it would log.
    equal = ["--vary", "cmdline=loglevel=2,loglevel=3"]
    tries, alarms, drifts, misses = int(os.environ.get("TRIES", "40")), 0, 0, 0
    for _ in range(tries):
        report, _ = run(*guest(), *equal, "-w", "syscall", "--rounds", "3", "--margin", "0%")
        row = comparison(report, "syscall")
        alarms += row["verdict"] in ("worse", "better")
        misses += not row["interval"][0] <= 0 <= row["interval"][1]
        drifts += any(warning["code"] == "control-drift" for warning in report["warnings"])
    figure("runs with a false alarm", f"{alarms} of {tries}", "about 5%")
    figure("runs with control-drift", f"{drifts} of {tries}", "about 5%")
    figure("intervals that miss zero", f"{misses} of {tries}", "about 5%")


PARTS = [syscall, breakdown, redis, proxy, web, workstation, false_alarms]
