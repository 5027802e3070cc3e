"""The built-in HTTP generator: its CPU time against wrk's, and how well it holds a rate."""

import collections
import statistics

from bench.common import Json, comparison, figure, run, scratch

LOGGING_NGINX = """
pid data/nginx.pid;
events {}
http {
    log_format arrivals '$pid $msec';
    access_log LOG arrivals buffer=1m flush=10ms;
    keepalive_requests 1000000000;
    client_body_temp_path data; proxy_temp_path data; fastcgi_temp_path data;
    uwsgi_temp_path data; scgi_temp_path data;
    server { listen @ADDRESS@:@PORT@; root pages; }
}
"""


def value(report: Json, workload: str, metric: str) -> float:
    row = comparison(report, workload, metric)
    return statistics.fmean(row[side]["value"] for side in ("baseline", "other"))


def generator() -> None:
    """Both clients load the same nginx in each round, with one thread and 32 connections."""
    for what, option in [("kept connections", "yes"), ("a connection a request", "no")]:
        load = f"nginx:time=1s,keep-alive={option}"
        ours, theirs = f"{load},name=ours", f"{load},name=wrk,client=wrk"
        report, _ = run("--vary", "placebo", "--rounds", "6", "-w", ours, "-w", theirs)
        cost = value(report, "ours", "client-cpu")
        ratio = value(report, "wrk", "client-cpu") / cost
        figure(f"{what}: requests per client CPU second", f"{1 / cost:,.0f}")
        figure(f"{what}: the same, against wrk", f"{ratio:.2f}x", "1x, aim 1.3x")
        rates = value(report, "ours", "rate") / value(report, "wrk", "rate")
        figure(f"{what}: request rate, against wrk", f"{rates:.2f}x")


def fixed_rate() -> None:
    """nginx's own log is the witness, not the generator's count."""
    seconds = 3
    for rate in (1_000, 10_000):
        with scratch() as folder:
            log, config = folder / "arrivals", folder / "nginx.conf"
            folder.chmod(0o755)
            log.touch()
            log.chmod(0o666)
            config.write_text(LOGGING_NGINX.replace("LOG", str(log)))
            load = f"nginx:rate={rate},time={seconds}s,config={config}"
            run("--vary", "placebo", "--rounds", "2", "-w", load)
            lives: dict[str, list[float]] = collections.defaultdict(list)
            for line in log.read_text().splitlines():
                worker, time = line.split()
                lives[worker].append(float(time))
        # The warm-up comes first, and the last lines may not have been flushed.
        count = rate * (seconds - 1)
        held = [(count - 1) / (times[-1] - times[-count]) for times in lives.values()]
        worst = max(abs(found / rate - 1) for found in held)
        figure(f"{rate:,} requests/s: worst error in {len(held)} runs", f"{worst:.2%}", "1%")


PARTS = [generator, fixed_rate]
