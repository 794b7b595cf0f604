"""Time our code beside its peers, and print one row a comparison."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

# BLAS threads spin for a while after a call, and would slow the next contender.
SETTLE_SECONDS = 0.15
MIN_TIMING_SECONDS = 0.4

HEADER = (
    "| Work | Ours | Fastest peer | Its time | Ratio | Target | Our peak | Notes |\n"
    "|---|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int


def measure_best_time(run):
    """Return the shortest time of two or more calls, and the last result."""
    time.sleep(SETTLE_SECONDS)
    times, deadline = [], time.perf_counter() + MIN_TIMING_SECONDS
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure_peak_bytes(run):
    """Python's and NumPy's allocations during a call, or a whole process's resident peak."""
    if isinstance(run, Process):
        return run.measure_peak_bytes()
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Process:
    """A command to time as a whole process. Its answer is its standard output."""

    def __init__(self, *command):
        self.command = [str(part) for part in command]

    def __call__(self):
        return subprocess.run(self.command, check=True, capture_output=True, text=True).stdout

    def measure_seconds(self):
        start = time.perf_counter()
        self()
        return time.perf_counter() - start

    def measure_peak_bytes(self):
        # A child inherits its parent's peak, so a small parent has to start it.
        parent = (
            "import resource, subprocess, sys;"
            "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        unit = 1 if sys.platform == "darwin" else 1024
        return unit * int(Process(sys.executable, "-c", parent, *self.command)())


def compare_timings(
    work: str,
    ours: Callable,
    peers: dict[str, Callable],
    *,
    agree: Callable,
    target: float | None = None,
    floor: Callable | None = None,
    tenth: Measurement | None = None,
) -> Measurement:
    """Print one row. `agree(our answer, a peer's)` must hold for every peer.

    `floor` is work that any method has to do. `tenth` is the measurement of the same work at a
    tenth of the size, from which the growth is reported.
    """
    seconds, result = measure_best_time(ours)
    peer_seconds = {}
    for name, peer in peers.items():
        peer_seconds[name], peer_result = measure_best_time(peer)
        assert agree(result, peer_result), f"{work}: our answer and that of {name} differ"
    fastest = min(peer_seconds, key=peer_seconds.get)
    ratio = peer_seconds[fastest] / seconds
    measured = Measurement(seconds, measure_peak_bytes(ours))
    notes = []
    if floor:
        notes.append(f"{seconds / measure_best_time(floor)[0]:.1f}× the floor")
    if tenth:
        notes.append(
            f"10× the size: {seconds / tenth.seconds:.1f}× the time, "
            f"{measured.peak_bytes / tenth.peak_bytes:.1f}× the memory"
        )
    verdict = "" if target is None else f"{target:g}×{'' if ratio >= target else ' **missed**'}"
    cells = [
        work,
        _format_duration(seconds),
        fastest,
        _format_duration(peer_seconds[fastest]),
        f"{ratio:.2f}×",
    ]
    cells += [verdict, f"{measured.peak_bytes / 1e6:.1f} MB", "; ".join(notes)]
    print("|", " | ".join(cells), "|", flush=True)
    return measured


def _format_duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.2f} s"
