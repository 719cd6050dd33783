"""Race and check the GPU backends, with no network, and write a JSON report.

The race is to a marginal error of 1e-3 at ε = 0.05·s, one contender at a time. The headline cases
and peers come first, then each backend's tests, and then the other heats. Each contender has a
process of its own with a time limit, so the whole ends within the minutes given, and the report is
written after every heat. `--rehearse` runs it without a GPU, at toy sizes.
"""

import functools
import importlib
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

from skentropicmap._backends import loading

from . import peers, problems, race
from .measuring import command_line, duration, machine, medians, report, timed, times

BACKENDS = ("keops", "triton")
RIVALS = {
    "flash-sinkhorn": peers.flash_sinkhorn,
    "flash-sinkhorn, float32": functools.partial(peers.flash_sinkhorn, tf32=False),
    "flash-sinkhorn, multiscale": functools.partial(peers.flash_sinkhorn, backend="multiscale"),
    "GeomLoss": peers.geomloss,
}
CONTENDERS = {
    **{name: functools.partial(race.ours, backend=name) for name in (*BACKENDS, "auto", "numba")},
    **RIVALS,
    "plain KeOps": peers.plain_keops,
}
CASES = [(10**5, 30), (10**4, 30), (10**5, 3), (10**5, 256), (10**4, 3), (10**4, 256), (10**6, 3)]
# These run first, on the first few cases: each target's two sides.
HEADLINERS, HEADLINE_CASES = ("triton", "flash-sinkhorn", "keops", "plain KeOps"), 3
# Seconds for one run of a peer, for all of a contender's tuning and runs in one case, for compiling
# before the first heats, and for the tests.
PATIENCE, TURN, COMPILING, TESTING = 12, 35, 45, 110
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
    if name in ("GeomLoss", "plain KeOps"):
        loading.load("keops")  # on its own, KeOps would not find CUDA in pip's wheels
    try:
        run, result = course.finish(CONTENDERS[name])
        if run and result < 1.5:  # a first run may include tuning
            (result,) = medians(run)
    except Exception as error:
        return repr(error)
    return "unfinished" if result == "slower" else result


class Lane:
    """One contender's process, which is replaced if it runs out of time."""

    def __init__(self):
        self._start()

    def _start(self):
        # Importing takes seconds, so all lanes do it at once.
        self._pool = multiprocessing.get_context("spawn").Pool(
            1, importlib.import_module, ["torch"]
        )

    def call(self, seconds, function, *arguments):
        if seconds <= 0:
            return "out of time"
        try:
            return self._pool.apply_async(function, arguments).get(seconds)
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._start()
            return "out of time"


def compile_for(name, d, seconds, device):
    """Fill the caches on disk, in a process whose tuning on a busy GPU is then thrown away."""
    case = f"{name!r}, 2, {2048 if device == 'cuda' else 150}, {d}, {device!r}"
    step(["-c", f"from benchmarks.gpu import heat; heat({case})"], seconds)


def start_up(name, seconds):
    """Return whether a backend is on the GPU, and its seconds to start in two fresh processes."""
    code = "from benchmarks.gpu import print_start; print_start"
    outputs = [step(["-c", f"{code}({name!r})"], seconds / 2) for _ in range(2)]
    if any(status != 0 for status, _ in outputs):
        return {"on_gpu": False, "output": outputs[-1][1][-1000:]}
    on_gpu, found = zip(*(json.loads(text.splitlines()[-1]) for _, text in outputs), strict=True)
    return {"on_gpu": all(on_gpu), "seconds to start": found}


def print_start(name):
    seconds, backend = timed(functools.partial(loading.load, name))
    print(json.dumps([backend.on_gpu, seconds]))


def step(arguments, seconds, **environment):
    """Run Python, and return its exit status, or None if it ran out of time, and its output."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": max(seconds, 0.1)}
    try:
        done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, **options)
    except subprocess.TimeoutExpired as error:
        return None, (error.output or b"").decode()
    return done.returncode, done.stdout.decode()


def check(backend, seconds, selection):
    files = [*SUITES, "tests/backends/test_on_a_gpu.py"]
    wanted = f"{backend} and {selection}"
    if backend == "keops":  # the tests that name no backend run once
        wanted = f"({wanted}) or many_values or (test_on_a_gpu and not triton)"
    workers = ["-n", str(max(1, os.cpu_count() // 3))]
    pytest = ["-m", "pytest", "-q", "-m", "", "-k", wanted, *workers, *files]
    status, output = step(pytest, seconds, SKENTROPICMAP_TEST_BACKENDS=backend)
    return {
        "tests": {0: "passed", None: "out of time"}.get(status, "failed"),
        "log": output[-3000:],
    }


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
        for name in CONTENDERS:
            found = case["seconds"].get(name, "out of time")
            row[name] = duration(found) if isinstance(found, float) else found
        yield row | {k: times(v) if v else "" for k, v in leads(case["seconds"]).items()}


class Meeting:
    """The heats and checks of one run, and their report."""

    def __init__(self, options):
        self._path, self._deadline = options.report, time.monotonic() + 60 * options.minutes
        cases, self._device, self._selection = CASES, "cuda", "test"
        if options.rehearse:
            cases, self._device, self._selection = [(150, 2)], "cpu", "(reductions or outlier)"
        self.race = [{"n": n, "d": d, "seconds": {}} for n, d in cases]
        self.found = {"rehearsal": options.rehearse, "machine": machine(), "race": self.race}
        if shutil.which("nvidia-smi"):
            query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"]
            self.found["gpu"] = subprocess.run(query, capture_output=True, text=True).stdout
        self._lanes = {name: Lane() for name in CONTENDERS}

    def run(self):
        first = self.race[:HEADLINE_CASES]
        self.found["backends"] = self._beside_compiling(first, HEADLINERS, start_up, COMPILING)
        self._heats(first, HEADLINERS)
        tests = functools.partial(check, selection=self._selection)
        for name, result in self._beside_compiling(self.race, CONTENDERS, tests, TESTING).items():
            self.found["backends"][name] |= result
        self._save()
        self._heats(self.race, HEADLINERS)
        self._heats(self.race, CONTENDERS)

    def _left(self, most):
        return min(most, self._deadline - time.monotonic())

    def _beside_compiling(self, cases, names, task, seconds):
        """Run a task for each backend, while the contenders compile for these cases."""
        seconds = self._left(seconds)
        with ThreadPoolExecutor(max(2, os.cpu_count())) as pool:
            results = pool.map(lambda name: task(name, seconds), BACKENDS)
            for d in dict.fromkeys(case["d"] for case in cases):
                # KeOps's cache is not safe for a peer's processes to share.
                for name in (name for name in names if name.startswith(("triton", "flash"))):
                    pool.submit(compile_for, name, d, seconds / 2, self._device)
            return dict(zip(BACKENDS, results, strict=True))

    def _heats(self, cases, names):
        for case in cases:
            size = case["n"], case["d"], self._device
            if "iterations" not in case:
                case["iterations"] = self._turn("triton", count_iterations, *size)
            for name in names if isinstance(case["iterations"], int) else []:
                if name not in case["seconds"]:
                    case["seconds"][name] = self._turn(name, heat, name, case["iterations"], *size)
                    self._save()

    def _turn(self, name, *job):
        return self._lanes[name].call(self._left(TURN), *job)

    def _save(self):
        self._path.write_text(json.dumps(self.found, indent=2))


def main():
    parser = command_line(__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if options.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
    meeting = Meeting(options)
    meeting.run()
    print(json.dumps(meeting.found, indent=2))
    report("gpu", table(meeting.race), options.save)
    backends = meeting.found["backends"].values()
    passed = all(b["tests"] == "passed" and (b["on_gpu"] or options.rehearse) for b in backends)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
