"""Check and race the GPU backends, with no network, and write a JSON report.

For each backend it runs the contract suite and the hard cases, while every contender compiles.
Then they race one at a time, to a marginal error of 1e-3 at ε = 0.05·s, the most useful cases
first. Each has a process of its own with a time limit, so the whole ends within the minutes given.
`--rehearse` runs it on a CPU, at toy sizes.
"""

import functools
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import peers, problems, race
from .measuring import command_line, duration, machine, medians, report, times

BACKENDS = ("keops", "triton")
RIVALS = {
    "flash-sinkhorn": peers.flash_sinkhorn,
    "flash-sinkhorn, float32": functools.partial(peers.flash_sinkhorn, tf32=False),
    "flash-sinkhorn, multiscale": functools.partial(peers.flash_sinkhorn, backend="multiscale"),
    "GeomLoss": peers.geomloss,
}
CONTENDERS = {
    **{name: functools.partial(race.ours, backend=name) for name in BACKENDS},
    **RIVALS,
    "plain KeOps": peers.plain_keops,
}
CASES = [(10**5, 30), (10**4, 30), (10**5, 3), (10**4, 3), (10**4, 256), (10**5, 256), (10**6, 3)]
# Seconds for one run of a peer, and for all of a contender's tuning and runs in one case.
PATIENCE, TURN = 12, 45
SUITES = ["tests/backends/test_contract.py", "tests/solver/test_promise.py"]


class SampledCourse(peers.Course):
    def error(self, f, g):
        """The referee, in float64, on 1000 rows and 1000 columns: all pairs would take hours."""
        import torch

        on_device = functools.partial(torch.tensor, dtype=torch.float64, device=self.device)
        sides = [(on_device(self.X), on_device(f)), (on_device(self.Y), on_device(g))]
        error = 0.0
        for (x, f), (y, g) in (sides, sides[::-1]):
            rows = torch.arange(0, len(x), max(1, len(x) // 1000), device=self.device)
            for part in rows.split(100):
                logits = (f[part, None] + g - torch.cdist(x[part], y) ** 2 / 2) / self.epsilon
                error += float((logits.exp().mean(dim=1) - 1).abs().sum()) / len(rows)
        return error


@functools.lru_cache(1)
def course_of(n, d, device):
    return SampledCourse(*problems.synthetic(n, n, d), 0.05, PATIENCE, device)


def count_iterations(*case):
    return course_of(*case).count_iterations("triton")


def heat(name, iterations, *case):
    """Return a contender's seconds, or why it has none."""
    course = course_of(*case)
    course.plain_iterations = iterations
    if "multiscale" in name and course.X.shape[1] != 3:
        return "3-D only"
    try:
        run, result = course.finish(CONTENDERS[name])
        if run and result < 3:  # a first run may include tuning
            (result,) = medians(run)
    except Exception as error:
        return repr(error)
    return "unfinished" if result == "slower" else result


class Lane:
    """One contender's process, which is replaced if it runs out of time."""

    def __init__(self):
        self._pool = multiprocessing.get_context("spawn").Pool(1)

    def call(self, seconds, function, *arguments):
        try:
            return self._pool.apply_async(function, arguments).get(max(seconds, 0.1))
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            return "out of time"


def compile_for(name, d, seconds, device):
    """Fill the caches on disk, in a process whose tuning on a busy GPU is then thrown away."""
    case = f"{name!r}, 2, {2048 if device == 'cuda' else 150}, {d}, {device!r}"
    step(["-c", f"from benchmarks.gpu import heat; heat({case})"], seconds)


def step(arguments, seconds, **environment):
    """Run Python, and return its exit status, or None if it ran out of time, and its output."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": max(seconds, 0.1)}
    try:
        done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, **options)
    except subprocess.TimeoutExpired as error:
        return None, (error.output or b"").decode()
    return done.returncode, done.stdout.decode()


def check(backend, seconds, selection):
    from skentropicmap._backends import backend_for_fit

    try:
        on_gpu = backend_for_fit(backend, 1, 1, 1).on_gpu
    except RuntimeError as error:
        return {"passed": False, "on_gpu": False, "output": str(error)}
    files = [*SUITES, "tests/backends/test_choice.py"]
    wanted = f"({backend} and {selection}) or cuda_tensors"
    pytest = ["-m", "pytest", "-q", "-m", "", "-k", wanted, *files]
    status, output = step(pytest, seconds, SKENTROPICMAP_TEST_BACKENDS=backend)
    return {"passed": status == 0, "on_gpu": on_gpu, "output": output[-3000:]}


def leads(results):
    """Return the lead of our faster backend over the fastest rival, and over plain KeOps."""

    def best(names):
        return min((results[k] for k in names if isinstance(results.get(k), float)), default=np.nan)

    ratios = {"rivals": best(RIVALS), "plain KeOps": best(["plain KeOps"])}
    ratios = {name: seconds / best(BACKENDS) for name, seconds in ratios.items()}
    return {
        f"lead over {name}": None if np.isnan(ratio) else ratio for name, ratio in ratios.items()
    }


def table(race):
    for case in race:
        row = {"points": f"{case['n']:,}", "d": case["d"]}
        for name, found in case["seconds"].items():
            row[name] = duration(found) if isinstance(found, float) else found
        yield row | {k: times(v) if v else "" for k, v in leads(case["seconds"]).items()}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    cases, device, selection = CASES, "cuda", "test"
    if options.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
        cases, device, selection = [(150, 2)], "cpu", "(reductions or outlier)"

    found = {"rehearsal": options.rehearse, "machine": machine(), "race": []}
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"]
        found["gpu"] = subprocess.run(query, capture_output=True, text=True).stdout
    lanes, seconds = {name: Lane() for name in CONTENDERS}, 15 * options.minutes
    with ThreadPoolExecutor(max(2, os.cpu_count())) as pool:
        checks = pool.map(lambda name: check(name, seconds, selection), BACKENDS)
        for d in dict.fromkeys(d for _, d in cases):
            for name in ("triton", *RIVALS):
                pool.submit(compile_for, name, d, seconds / 2, device)
        found["checks"] = dict(zip(BACKENDS, checks, strict=True))

    def turn(name, *job):
        left = deadline - time.monotonic()
        return lanes[name].call(min(TURN, left), *job) if left > 0 else "out of time"

    for n, d in cases:
        iterations = turn("triton", count_iterations, n, d, device)
        if iterations == "out of time":
            break
        results = {name: turn(name, heat, name, iterations, n, d, device) for name in CONTENDERS}
        found["race"].append({"n": n, "d": d, "iterations": iterations, "seconds": results})
        options.report.write_text(json.dumps(found, indent=2))
    print(json.dumps(found, indent=2))
    report("gpu", table(found["race"]), options.save)
    passed = [c["passed"] and (c["on_gpu"] or options.rehearse) for c in found["checks"].values()]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
