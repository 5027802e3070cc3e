"""Servers side by side: how narrow the intervals are, and whether they still hold the truth."""

import os

from bench.common import Json, comparison, figure, half_width, released, run
from bench.servers import value

PLACEBO = ["--vary", "placebo", "--precision", "0%"]


def against_release(workload: str, targets: dict[str, str]) -> None:
    """Each binary has 20 s to compare the server with itself."""
    flags = [*PLACEBO, "--budget", "20s", "-w", workload]
    (new, _), (old, _) = run(*flags), run(*flags, program=released())
    name = workload.partition(":")[0]
    for metric, target in targets.items():
        ours, theirs = (half_width(comparison(report, name, metric)) for report in (new, old))
        what = f"{workload} {metric}: half-width; the release's is {theirs:.1%}"
        figure(what, f"{ours:.2%}, {theirs / ours:.1f}x", target)


def http() -> None:
    for server in ("nginx", "haproxy"):
        against_release(server, {"rate": "1.5%", "cpu": ""})


def redis() -> None:
    for workload, target in [("redis", "2%, 6x"), ("redis:pipeline=32", "4%, 6x")]:
        against_release(workload, {"SET": target, "GET": target, "cpu": ""})


def postgresql() -> None:
    report, _ = run(*PLACEBO, "--budget", "60s", "-w", "postgresql")
    for metric, target in [("rate", "3%"), ("cpu", "")]:
        width = half_width(comparison(report, "postgresql", metric))
        figure(f"postgresql {metric}: half-width", f"{width:.2%}", target)


def redis_client() -> None:
    """Both clients load Redis in each round, with 50 connections."""
    for pipeline in (1, 32):
        load = f"redis:time=500ms,pipeline={pipeline}"
        ours, theirs = f"{load},name=ours", f"{load},name=theirs,client=redis-benchmark"
        report, _ = run("--vary", "placebo", "--rounds", "4", "-w", ours, "-w", theirs)
        cost = value(report, "ours", "client-cpu")
        ratio = value(report, "theirs", "client-cpu") / cost
        figure(f"pipeline {pipeline}: requests per client CPU second", f"{1 / cost:,.0f}")
        figure(f"pipeline {pipeline}: the same, against redis-benchmark", f"{ratio:.2f}x", "1.5x")


def estimate(row: Json) -> str:
    low, high = row["interval"]
    return f"{row['change']:+.1%} ({low:+.1%} to {high:+.1%})"


def agreement() -> None:
    """An injected cost, by slices and by separate runs that are four times as long."""
    for load in ("nginx:", "redis:", "redis:pipeline=32,", "postgresql:"):
        sliced, whole = f"{load}name=sliced", f"{load}name=whole,method=sequential,time=1s"
        flags = ["--vary", "entry-cost=0ns,2000ns", "--rounds", "10"]
        report, _ = run(*flags, "-w", sliced, "-w", whole)
        for row in report["comparisons"]:
            if row["workload"] == "sliced" and row["primary"]:
                other = comparison(report, "whole", row["metric"])
                lows, highs = zip(row["interval"], other["interval"], strict=True)
                what = f"{load.rstrip(':,')} {row['metric']}: {estimate(row)}, {estimate(other)}"
                figure(what, "meet" if max(lows) <= min(highs) else "apart", "meet")


def false_alarms() -> None:
    """With no margin, any `worse` or `better` is false. $TRIES sets how many runs there are."""
    servers = ["nginx", "redis", "haproxy", "redis:pipeline=32", "postgresql:rows=1000"]
    tries, alarms, drifts, misses = int(os.environ.get("TRIES", "100")), 0, 0, []
    for nth in range(tries):
        server = servers[nth % len(servers)]
        short = f"{server}{',' if ':' in server else ':'}time=40ms"
        report, _ = run("--vary", "placebo", "--rounds", "6", "--margin", "0%", "-w", short)
        rows = [row for row in report["comparisons"] if not row["control"]]
        alarms += any(row["verdict"] in ("worse", "better") for row in rows)
        drifts += any(warning["code"] == "control-drift" for warning in report["warnings"])
        intervals = [row["interval"] for row in rows if row["primary"]]
        misses += [not low <= 0 <= high for low, high in intervals]
    figure("runs with a false alarm", f"{alarms} of {tries}", "about 5%")
    figure("runs with control-drift", f"{drifts} of {tries}", "about 5%")
    figure("primary intervals that miss zero", f"{sum(misses)} of {len(misses)}", "about 5%")


PARTS = [http, redis, postgresql, redis_client, agreement, false_alarms]
