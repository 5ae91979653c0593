"""Runs a command and reports its wall time and the peak memory of all its processes together (Linux).

    python benchmarks/peak_memory.py propray run quickstart

Memory is the proportional set size, sampled every five seconds, so pages that Ray's processes share
count once.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def process_tree(pid: int) -> list[int]:
    """Return the ids of the process and of all its descendants, any of which may end at any moment."""
    pids = [pid]
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            pids += [
                descendant
                for child in children.read_text().split()
                for descendant in process_tree(int(child))
            ]
    return pids


def kilobytes(pid: int) -> int:
    """Return the process's proportional set size in kilobytes, or 0 if it has ended."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return 0


def main() -> None:
    started, peak = time.monotonic(), 0
    with subprocess.Popen(sys.argv[1:]) as process:
        while process.returncode is None:
            peak = max(peak, sum(map(kilobytes, process_tree(process.pid))))
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
    print(f"{time.monotonic() - started:.0f} s, peak {peak * 1024 / 1e9:.1f} GB", file=sys.stderr)
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
