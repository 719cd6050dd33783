"""Race `EntropicMap.fit` against the peers, to a marginal error of 1e-3.

The opponent in each case is the fastest setting of POT and OTT that gets there. A setting is
"slower" once it has had half as long again as the best so far, and "fails" if it breaks down.
GeomLoss and a plain KeOps Sinkhorn are listed, with five seconds each.
"""

import functools

from scipy.stats import gmean

from skentropicmap import EntropicMap

from . import peers, problems
from .measuring import duration, medians, run_parts, times

OPPONENTS = {
    "POT float64": functools.partial(peers.pot, dtype="float64"),
    "POT float32": functools.partial(peers.pot, dtype="float32"),
    "OTT momentum": functools.partial(peers.ott, acceleration="momentum"),
    "OTT Anderson": functools.partial(peers.ott, acceleration="anderson"),
    "OTT Anderson, Gaussian start": functools.partial(
        peers.ott, acceleration="anderson", gaussian_start=True
    ),
    "OTT plain": peers.ott,
}
LISTED = {"GeomLoss": peers.geomloss, "plain KeOps": peers.plain_keops}
MULTIPLES = (0.25, 0.05, 0.01)
CASES = [
    *((f"synthetic, d = {d}", problems.in_dimension(d), 4000) for d in (2, 5, 10, 50)),
    ("colours, d = 3", problems.colours, 4000),
    ("cells, d = 30", problems.cells, 4000),
]


def ours(course, backend="auto"):
    def run():
        model = EntropicMap(course.epsilon, tol=peers.GOAL, backend=backend)
        model.fit(course.X, course.Y)
        return model.source_potential_, model.target_potential_

    run()  # compile
    yield run


def heat(name, X, Y, multiple, listed):
    """Return a row of the table, and the lead over the best opponent."""
    course, results = peers.Course(X, Y, multiple, patience=120), {}
    for peer, contender in OPPONENTS.items():
        run, seconds = results[peer] = course.finish(contender)
        if run:
            course.patience = min(course.patience, max(0.5, 1.5 * seconds))
    finished = [peer for peer, (run, _) in results.items() if run]
    best = min(results[peer][1] for peer in finished)
    close = [peer for peer in finished if results[peer][1] < max(2 * best, 0.5)]
    our_run, failure = course.finish(ours)
    assert our_run, failure
    our_time, *their_times = medians(our_run, *(results[peer][0] for peer in close))
    results |= {peer: (True, seconds) for peer, seconds in zip(close, their_times, strict=True)}

    course.patience = 5
    results |= {peer: course.finish(contender) for peer, contender in listed.items()}
    lead = min(results[peer][1] for peer in finished) / our_time
    row = {"data": name, "ε/s": multiple, "lead": times(lead), "ours": duration(our_time)}
    return row | {peer: duration(t) if run else t for peer, (run, t) in results.items()}, lead


def heats(cases, listed):
    leads = []
    for name, make, n in cases:
        for multiple in MULTIPLES:
            row, lead = heat(name, *make(n, n), multiple, listed)
            leads.append(lead)
            yield row
    for name, lead in [("geometric mean", gmean(leads)), ("worst", min(leads))]:
        yield dict.fromkeys(row, "") | {"data": name, "lead": times(lead)}


def race():
    return heats(CASES, LISTED)


def default_tolerance():
    """What the default `tol` costs over 1e-3, on the race's data."""
    for name, make, n in CASES:
        X, Y, row = *make(n, n), {"data": name}
        for multiple in (*MULTIPLES, "auto"):
            models = [EntropicMap(multiple, relative=True, tol=tol) for tol in ("auto", peers.GOAL)]
            default, rough = medians(*(functools.partial(m.fit(X, Y).fit, X, Y) for m in models))
            row[f"ε/s = {multiple}"] = times(default / rough)
        yield row


def race_at_the_edges():
    sizes = [(200, 2), (200, 30), (2000, 784)]
    return heats([(f"n = {n}, d = {d}", problems.in_dimension(d), n) for n, d in sizes], {})


def race_by_size():
    """The seconds behind the docs' chart: each library's best setting, in 30-D at ε = 0.05·s."""
    for n in (250, 500, 1000, 2000, 4000, 8000, 16_000):
        X, Y = problems.synthetic(n, n, 30)
        runs = {"ours": peers.Course(X, Y, 0.05, 120).finish(ours)[0]}
        for library in ("POT", "OTT"):
            course, found = peers.Course(X, Y, 0.05, 120), []
            for peer, contender in OPPONENTS.items():
                run, seconds = course.finish(contender) if peer.startswith(library) else (None, 0)
                if run:
                    found.append((seconds, peer, run))
                    course.patience = min(course.patience, max(0.5, 1.5 * seconds))
            runs[library] = min(found)[2]
        seconds = medians(*runs.values(), rounds=3 if n <= 4000 else 1)
        yield {"n": n} | {name: f"{own:.3g}" for name, own in zip(runs, seconds, strict=True)}


if __name__ == "__main__":
    run_parts(__doc__, [race, default_tolerance, race_at_the_edges, race_by_size])
