"""How soon a guest is ready, against the barest guest that runs a program of the host's."""

import json
import lzma
import os
import shutil
import statistics
import struct
import subprocess
import time
from pathlib import Path

from bench.common import binary, figure, kernel, output, scratch

BOOTS = 7
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay", "virtio_console"]
CMDLINE = (
    "console=ttyS0 quiet panic=-1 reboot=t cryptomgr.notests "
    "initcall_blacklist=tracer_init_tracefs,trace_eval_init,ftrace_check_for_weak_functions"
)
# No scratch disk and no agent: the host's root under an overlay, and one line from its shell.
INIT = r"""
#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    glob_t found;
    glob("/*.ko", 0, 0, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        syscall(SYS_finit_module, open(found.gl_pathv[i], O_RDONLY), "", 0);
    mkdir("/dev", 0755), mkdir("/host", 0755), mkdir("/rw", 0755), mkdir("/new", 0755);
    mount("dev", "/dev", "devtmpfs", 0, "");
    mount("root", "/host", "9p", MS_RDONLY,
          "trans=virtio,version=9p2000.L,msize=512000,cache=loose");
    mount("rw", "/rw", "tmpfs", 0, "");
    mkdir("/rw/upper", 0755), mkdir("/rw/work", 0755);
    mount("new", "/new", "overlay", 0, "lowerdir=/host,upperdir=/rw/upper,workdir=/rw/work");
    while (glob("/dev/vport*p1", 0, 0, &found))
        usleep(5000);
    dup2(open(found.gl_pathv[0], O_WRONLY), 1);
    return chroot("/new") || execl("/bin/sh", "sh", "-c", "echo Done; sleep 1", (char *)0);
}
"""


def newc(name: str, contents: bytes) -> bytes:
    """One file of an initramfs."""
    fields = [0, 0o100755, 0, 0, 1, 0, len(contents), 0, 0, 0, 0, len(name) + 1, 0]
    head = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    return b"".join(part + bytes(-len(part) % 4) for part in (head, contents))


def bare_guest(folder: Path) -> list[str]:
    """QEMU's command line, for an unpacked Debian kernel package."""
    image = Path(kernel())
    packed = image.read_bytes()
    offset, size = struct.unpack_from("<II", packed, 0x248)
    payload = packed[(packed[0x1F1] + 1) * 512 + offset :][:size]
    (folder / "vmlinux").write_bytes(lzma.LZMADecompressor().decompress(payload))

    (folder / "init.c").write_text(INIT)
    output("cc", "-O2", "-static", "-s", "-o", "init", "init.c", cwd=folder)
    modprobe = shutil.which("modprobe", path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or "modprobe"
    tree = ["-d", str(image.parent.parent), "-S", image.name.removeprefix("vmlinuz-")]
    steps = output(modprobe, *tree, "--show-depends", "-a", *MODULES).splitlines()
    modules = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
    files = {f"{index:02}.ko": Path(module) for index, module in enumerate(modules)}
    files["init"] = folder / "init"
    entries = [newc(name, path.read_bytes()) for name, path in files.items()]
    (folder / "initramfs").write_bytes(b"".join([*entries, newc("TRAILER!!!", b"")]))

    options = (
        "qemu-system-x86_64 -accel tcg -M pc -cpu Haswell -smp 1 -m 512 -nodefaults "
        "-no-user-config -display none -nic none -no-reboot -serial file:console "
        "-fsdev local,id=root,path=/,security_model=none,readonly=on,multidevs=remap "
        "-device virtio-9p-pci,fsdev=root,mount_tag=root -device virtio-serial-pci "
        "-chardev stdio,id=port -device virtserialport,chardev=port "
        "-kernel vmlinux -initrd initramfs"
    )
    return [*options.split(), "-append", CMDLINE]


def seconds_to_answer(command: list[str], request: str, folder: Path) -> float:
    start = time.monotonic()
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=folder, stdin=pipe, stdout=pipe, stderr=nowhere, text=True
    ) as guest:
        assert guest.stdin and guest.stdout
        guest.stdin.write(request)
        guest.stdin.flush()
        answer = guest.stdout.readline()
        seconds = time.monotonic() - start
        guest.terminate()
    if "Done" not in answer:
        raise SystemExit(f"{command[0]} did not boot a guest: {answer}")
    return seconds


def ready() -> None:
    """From the start of the program to the guest's first answer, under emulation."""
    # The agent's own protocol: no command of spectax stops at a guest that is ready.
    order = {
        "settings": {"kernel": str(Path(kernel()).resolve()), "accel": "tcg"},
        "needs": {"memory": 0, "disk": 0},
        "plan": {"hide_pcid": False, "switches": {}},
        "cpus": [],
    }
    with scratch() as folder:
        sides = {
            "bare": (bare_guest(folder), ""),
            "spectax": ([binary(), "agent"], json.dumps({"BootGuest": {"order": order}}) + "\n"),
        }
        times: dict[str, list[float]] = {side: [] for side in sides}
        for boot in range(BOOTS + 1):
            for side in sorted(sides, reverse=boot % 2 == 1):
                times[side].append(seconds_to_answer(*sides[side], folder))
    # The first boot of each fills the caches.
    bare, ours = times["bare"][1:], times["spectax"][1:]
    ratio = statistics.median(a / b for a, b in zip(ours, bare, strict=True))
    figure("a bare guest runs the host's shell after", f"{statistics.median(bare):.2f} s")
    figure("spectax's guest answers after", f"{statistics.median(ours):.2f} s")
    figure(f"ratio, median of {BOOTS} pairs", f"{ratio:.2f}x", "at most 1.2x")


PARTS = [ready]
