"""A fit of 100,000 × 30 points on one and on two Dask workers, each with one thread."""

import functools

from distributed import LocalCluster

from skentropicmap import EntropicMap

from . import problems
from .measuring import duration, medians, run_parts, timed, times


def cluster():
    X, Y = problems.synthetic(100_000, 100_000, 30)
    model, seconds = EntropicMap(0.25, relative=True, tol=1e-3, backend="dask"), {}
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as local, local.get_client():
            small = functools.partial(model.fit, X[:100], Y[:100])
            small()
            round_trip = medians(small)[0] / model.n_iter_
            seconds[workers] = timed(functools.partial(model.fit, X, Y))[0]
        yield {
            "workers": workers,
            "fit": duration(seconds[workers]),
            "full sweeps": model.n_iter_,
            "gain": times(seconds[1] / seconds[workers]),
            "a sweep of 100 points": duration(round_trip),
        }


if __name__ == "__main__":
    run_parts(__doc__, [cluster])
