"""Large fits in 3-D against one KeOps pass, and how time and memory grow with the samples."""

import functools

import numpy as np

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap.metrics import wasserstein2

from . import problems
from .measuring import duration, figure, in_fresh_process, medians, run_parts, timed

LARGE = {
    "synthetic": problems.synthetic,
    "skewed": problems.skewed,
    "colours": problems.colours,
    "blobs": problems.blobs,
    "heavy tails": problems.heavy_tails,
}


def fit_time(make, n, multiple):
    model = EntropicMap(multiple, relative=True, tol=1e-3)
    model.fit(*make(3000, 3000))  # load the compiled code
    return timed(functools.partial(model.fit, *make(n, n)))[0], model.n_iter_


def keops_pass(n, rows=2000):
    """Time one log-sum-exp over n×n pairs, from a slice of its rows."""
    from pykeops.numpy import LazyTensor

    X, Y = problems.synthetic(rows, n)
    logits = LazyTensor(np.float32([-30])) * LazyTensor(X, axis=0).sqdist(LazyTensor(Y, axis=1))
    logits = logits + LazyTensor(np.zeros((n, 1), np.float32), axis=1)
    logits.logsumexp(axis=1)
    return timed(lambda: logits.logsumexp(axis=1))[0] * n / rows


def large_fits():
    for n in (250_000, 1_000_000):
        one_pass = keops_pass(n)
        for name, make in LARGE.items():
            (seconds, sweeps), peak = in_fresh_process(fit_time, make, n, 0.01)
            yield {
                "data": name,
                "points": f"{n:,}",
                "fit": duration(seconds),
                "full sweeps": sweeps,
                "KeOps pass": duration(one_pass),
                "share of it": f"1/{one_pass / seconds:.0f}",
                "peak MiB": peak,
            }


def growth():
    """The figures behind the docs' plot, at ε = 0.05·s."""
    for d, largest in [(3, 1_000_000), (30, 100_000)]:
        for n in (1000, 3000, 8000, 10_000, 30_000, 100_000, 300_000, 1_000_000):
            if n <= largest:
                (seconds, _), peak = in_fresh_process(fit_time, problems.in_dimension(d), n, 0.05)
                yield {"d": d, "n": n, "seconds": f"{seconds:.3g}", "MiB": peak}


def _default_map(kind):
    X, Y = problems.synthetic(50_000, 50_000, 30)
    return timed(lambda: kind().fit(X, Y).transform(X))[0]


def _distance(d):
    return timed(functools.partial(wasserstein2, *problems.synthetic(50_000, 50_000, d)))[0]


def memory():
    jobs = {
        "EntropicMap() fit and transform, 50,000 × 30": (_default_map, EntropicMap),
        "SinkhornMap() fit and transform, 50,000 × 30": (_default_map, SinkhornMap),
        "wasserstein2, 50,000 × 3": (_distance, 3),
        "wasserstein2, 50,000 × 30": (_distance, 30),
    }
    for name, job in jobs.items():
        seconds, peak = in_fresh_process(*job)
        yield {"job": name, "time": duration(seconds), "peak MiB": peak}


def sweep_rate():
    """Pairs a second in a whole float32 iteration, with no skipping and no cache."""
    from skentropicmap._backends import Logits
    from skentropicmap._backends.cpu import NumbaBackend

    # A large product by BLAS shows what the processor's multiply-add units can do.
    matrix = np.ones((4000, 4000), np.float32)
    n, m = 20_000, 4000
    for d in (2, 10, 30, 100, 784):
        x, y = (side.astype(float) for side in problems.synthetic(n, m, d))
        logits, pairs = Logits(1 / d, np.zeros(m), np.float32), NumbaBackend().bind(x, y)
        sweep = functools.partial(pairs.sweep, logits, np.full(n, -np.log(n)), 0.0)
        sweep()
        seconds, product = medians(sweep, lambda: matrix @ matrix)
        rate, limit = n * m / seconds, len(matrix) ** 3 / product
        yield {
            "d": d,
            "10⁹ pairs a second": figure(rate / 1e9),
            "limit": figure(limit / (d + OTHER_OPERATIONS) / 1e9),
            "share of the limit": f"{rate * (d + OTHER_OPERATIONS) / limit:.0%}",
            "BLAS, 10⁹ multiply-adds a second": figure(limit / 1e9),
        }


# Beside the d of a logit: five multiply-adds for the exponential, and three for the column sums.
OTHER_OPERATIONS = 8

if __name__ == "__main__":
    run_parts(__doc__, [large_fits, growth, memory, sweep_rate])
