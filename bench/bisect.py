"""Whether `bisect` finds a planted step, and names nobody where there is none."""

import os
import statistics
from pathlib import Path

from bench.common import Json, comparison, figure, guest, output, run, scratch
from bench.peers import neighbour

TRIES = 20
LEVELS = 32
TURNS = 1_000_000

# Register-only work, with more of it from a given level on. Its words: level, first, turns, more.
WORK = """
#include <stdlib.h>
int main(int count, char **words) {
    long turns = atol(words[3]) + (atoi(words[1]) >= atoi(words[2])) * atol(words[4]);
    unsigned long state = count;
    for (long turn = 0; turn < turns; turn++) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    return 0;
}
"""


def search(folder: Path, *arguments: str) -> tuple[Json, float]:
    """What a search found, and the seconds that it took."""
    report, seconds = run(*arguments, cwd=folder, verb="bisect")
    return report["bisect"], seconds


def turns_for(share: float, program: str) -> int:
    """The turns that add this share to a run, whose start counts too."""
    doubled = ["--vary", "param.N=0,1", "--", program, "{N}", "1", str(TURNS), str(TURNS)]
    report, _ = run("--rounds", "500", *doubled)
    return round(TURNS * share / float(comparison(report, "work")["change"]))


def searches(firsts: list[int]) -> list[Json]:
    """One search for each first level with the cost, with a neighbour unless the CPUs are busy."""
    with scratch() as folder:
        (folder / "work.c").write_text(WORK)
        output("gcc", "-O2", "-static", "-o", "work", "work.c", cwd=folder)
        levels = ["--vary", f"param.N=1..{LEVELS}", "--", "./work", "{N}"]
        turns = [str(TURNS), str(turns_for(0.05, str(folder / "work")))]
        with neighbour(os.getloadavg()[0] < (os.cpu_count() or 1)):
            found = [search(folder, *levels, str(first), *turns) for first in firsts]
    times = [seconds for _, seconds in found]
    figure("seconds a search: median, most", f"{statistics.median(times):.0f}, {max(times):.0f}")
    return [answer for answer, _ in found]


def step() -> None:
    firsts = [2 + attempt * 11 % (LEVELS - 1) for attempt in range(TRIES)]
    answers = searches(firsts)
    right = sum(
        [culprit["level"] for culprit in answer["culprits"]] == [str(first)]
        for first, answer in zip(firsts, answers, strict=True)
    )
    sizes = [culprit["change"] for answer in answers for culprit in answer["culprits"]]
    figure("the culprits' median change", f"{statistics.median(sizes):.1%}")
    tried = [answer["tried"] for answer in answers]
    figure("a 5% step among 32 levels: found, and nothing else", f"{right} of {TRIES}", "19")
    figure("levels measured: median, most", f"{statistics.median(tried):.0f}, {max(tried)}", "10")


def no_step() -> None:
    answers = searches([LEVELS + 1] * TRIES)
    nobody = sum(not answer["culprits"] and not answer["gradual"] for answer in answers)
    figure("no step: nobody named", f"{nobody} of {TRIES}", "19")


def words() -> None:
    line = "audit=0 nowatchdog loglevel=3 nosoftlockup ipv6.disable=1 nopti printk.time=0 nomodeset"
    with scratch() as folder:
        answer, seconds = search(
            folder, *guest(), "-w", "syscall", "--level", "cmdline=", "--level", f"cmdline={line}"
        )
    named = " ".join(word for culprit in answer["culprits"] for word in culprit["words"])
    figure("among eight words, in an emulated guest", named, "nopti")
    figure("command lines measured, and seconds", f"{answer['tried']}, {seconds:.0f}")


PARTS = [step, no_step, words]
