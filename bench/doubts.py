"""Ordinary commands draw no doubts, and no process factor bills an empty program for our work."""

import contextlib
import random
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.common import Json, comparison, figure, output, run, scratch

DOUBTS = {"work-differs", "out-of-reach", "left-running", "carry-over", "rare-cost", "lost-rounds"}

# Each runs in the folder of inputs.
ORDINARY = [
    "tar cf out.tar tree",
    "tar czf out.tgz tree",
    "tar xf tree.tar -C copy",
    "gzip -c words",
    "xz -0 -T2 -c words",
    "zstd -f words -o words.zst",
    "cc -O1 -c main.c",
    "cc main.c -o main",
    "make -rs -B -j2",
    "/usr/bin/python3 -c 'import json; print(json.dumps(list(range(20000))))'",
    "/usr/bin/python3 -c 'import asyncio; asyncio.run(asyncio.sleep(0.05))'",
    "perl -ne '$n{$_}++; END { print scalar keys %n }' words",
    "awk '{ n += length } END { print n }' words",
    "bash -c 'for i in {1..20}; do echo $RANDOM | cat; done'",
    "sh -c 'sort words | uniq -c | sort -rn | head -3'",
    "sh -c 'yes | head -c 5000000 | md5sum'",
    "sh -c 'find tree -type f | xargs -P2 -n20 wc -l'",
    "bash -c 'diff <(sort words) <(sort -r words) | tee >(wc -l) | tail -1'",
    "date +%s.%N",
    "sleep 0.02",
    "ps aux",
    "dd if=words of=synced bs=64k conv=fsync",
    "dd if=/dev/zero of=/dev/null bs=1 count=5000",
    "grep -rc error tree",
    "sed s/a/b/g words",
    "shuf -n 10 words",
    "sha256sum words",
    "cp -r tree copy",
    "ls -lR tree",
    "timeout 5 du -s tree",
]


@contextlib.contextmanager
def inputs() -> Iterator[Path]:
    rng = random.Random(1)
    common = ["error", "alpha", "failed", "beta", "gamma", "delta", "kappa", "sigma"]
    with scratch() as folder:
        for name in ("tree", "copy"):
            (folder / name).mkdir()
        lines = [f"{rng.choice(common)} {rng.randrange(1, 999)}\n" for _ in range(20_000)]
        (folder / "words").write_text("".join(lines))
        for number in range(100):
            (folder / "tree" / str(number)).write_text("".join(rng.sample(lines, 100)))
        (folder / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("hi"); }\n')
        (folder / "Makefile").write_text("all: a.o b.o\n%.o: main.c\n\tcc -c $< -o $@\n")
        output("tar", "cf", "tree.tar", "tree", cwd=folder)
        yield folder


def doubts_in(report: Json) -> list[str]:
    return sorted({warning["code"] for warning in report["warnings"]} & DOUBTS)


def ordinary() -> None:
    with inputs() as folder:
        for factor in ("seccomp", "allocator", "env.UNUSED=a,b", "entry-cost=0ns,10us"):
            doubted, worse = 0, 0
            for line in ORDINARY:
                (folder / "results").unlink(missing_ok=True)
                flags = ["--vary", factor, "--rounds", "20", "--name", "it", "-o", "results"]
                report, _ = run(*flags, "--", *shlex.split(line), cwd=folder)
                worse += comparison(report, "it")["verdict"] == "worse"
                if found := doubts_in(report):
                    doubted += 1
                    print(f"  {line}: {', '.join(found)}")
            figure(f"{factor}: commands in doubt", f"{doubted} of {len(ORDINARY)}", "at most 1")
        figure(f"{factor}: commands that read worse", f"{worse} of {len(ORDINARY)}")


def empty_program() -> None:
    cases = [
        ("placebo", "/bin/true"),
        ("seccomp", "/bin/true"),
        ("ssbd", "/bin/true"),
        ("indirect-branch", "/bin/true"),
        ("entry-cost=0ns,400ns", "/bin/true"),
        ("env.UNUSED=a,b", "/bin/true"),
        ("allocator", "/bin/true"),
        ("allocator", "env nice /bin/true"),
    ]
    for factor, line in cases:
        flags = ["--vary", factor, "--budget", "4s", "--precision", "0%", "--name", "it"]
        try:
            row = comparison(run(*flags, "--", *line.split())[0], "it")
        except SystemExit as refusal:
            if "no-effect" not in str(refusal):
                raise
            figure(f"{factor} on {line}", "no switch here")
            continue
        gained = row["baseline"]["value"] * row["change"] * 1e6
        figure(f"{factor} on {line}", f"{row['change']:+.1%}, {gained:+.0f} us")


PARTS = [ordinary, empty_program]
