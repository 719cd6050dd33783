"""Clocks, memory gauges and tables that the benchmarks share."""

import argparse
import csv
import importlib.metadata
import multiprocessing
import os
import platform
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MEASURED = Path(__file__).parent.parent / "doc" / "measured"


def command_line(description, parts=None):
    """Return a parser with `--save`, which can also pick among a command's parts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--save", action="store_true", help="write the tables to doc/measured")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    return parser


def run_parts(description, parts):
    """Run functions that each yield the rows of one table."""
    parts = {part.__name__: part for part in parts}
    options = command_line(description, parts).parse_args()
    print(machine())
    for name in options.only:
        report(name, parts[name](), options.save)


def report(name, rows, save):
    """Print rows, which are dicts, as they come."""
    table = []
    for row in rows:
        if not table:
            print(f"\n{name}\n" + " | ".join(row))
        print(*row.values(), sep=" | ", flush=True)
        table.append(row)
    if save:
        with open(MEASURED / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, table[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(table)


def timed(function):
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def medians(*functions, rounds=3):
    """Time warm functions in turn, and return each one's median."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, found in zip(functions, times, strict=True):
            time.sleep(0.2)  # idle BLAS threads spin for a while, and would slow the next one
            turn = [timed(function)[0]]
            while sum(turn) < 0.1:
                turn.append(timed(function)[0])
            found.append(statistics.median(turn))
    return [statistics.median(found) for found in times]


def in_fresh_process(function, *arguments):
    """Return a function's result and its process's peak memory in MiB, on Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def _with_peak(function, arguments):
    # POT would load these peers, which the package doesn't depend on.
    sys.meta_path.insert(0, _WithoutPeers)
    result = function(*arguments)
    return result, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


class _WithoutPeers:
    @staticmethod
    def find_spec(name, path, target=None):
        if name in ("torch", "jax", "geomloss"):
            raise ModuleNotFoundError(name)


def figure(value):
    """Show three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,f}".rstrip("0").rstrip(".")


def duration(seconds):
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"


def times(ratio):
    return f"{figure(ratio)}×"


def machine():
    """Describe the processor and the packages."""
    import llvmlite.binding

    wanted = "numpy scipy scikit-learn numba pot ott-jax jax geomloss pykeops torch triton"
    installed = {found.name.lower(): found.version for found in importlib.metadata.distributions()}
    return {
        "processor": llvmlite.binding.get_host_cpu_name(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed.get(name) for name in [*wanted.split(), "flash-sinkhorn"]},
    }
