"""Batch correction without labels, beside Harmony, a balanced map and no correction.

A method is judged on the classes that both batches hold: by the share of the batch that 15 nearest
neighbours in the reference mislabel, and by the mean W₂ within classes. Harmony moves both batches,
so it is judged against its own corrected reference.
"""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

from skentropicmap import BatchCorrector, SinkhornMap
from skentropicmap.metrics import wasserstein2

from . import problems
from .batch_scenarios import HALVES, scenarios
from .measuring import command_line, duration, in_fresh_process, machine, report, timed, times


def ours(Z, batch, proportions="auto"):
    return BatchCorrector(reference=0, proportions=proportions).fit_transform(Z, batch=batch)


def harmony(Z, batch):
    from harmonypy import run_harmony

    # It groups cells by their cosines, so it needs them centred, as principal components are.
    table = pd.DataFrame({"batch": batch.astype(str)})
    return np.asarray(run_harmony(Z - Z.mean(axis=0), table, ["batch"], verbose=False).Z_corr)


METHODS = {
    "none": lambda Z, batch: Z,
    "equal": functools.partial(ours, proportions="equal"),
    "Harmony": harmony,
    "ours": ours,
}


def trial(case, method):
    """Return the share mislabelled, W₂ within classes, and the seconds."""
    batch = np.repeat([1, 0], [len(case.batch), len(case.reference)])
    seconds, Z = timed(lambda: method(np.r_[case.batch, case.reference], batch))
    shared = np.isin(case.batch_label, case.reference_label)
    X, label, Y = Z[batch == 1][shared], case.batch_label[shared], Z[batch == 0]
    gaps = [wasserstein2(X[label == k], Y[case.reference_label == k]) for k in np.unique(label)]
    accuracy = KNeighborsClassifier(15).fit(Y, case.reference_label).score(X, label)
    return 1 - accuracy, np.mean(gaps), seconds


def batches(half, cytof):
    found, cases = [], list(scenarios(half, cytof))
    for method in METHODS.values():
        trial(cases[-1], method)  # compile

    def row(data, mix, results):
        wrong, gap, seconds = (dict(zip(METHODS, own, strict=True)) for own in results.T)
        return {
            "data": data,
            "mix": mix,
            **{f"mislabelled: {name}": f"{share:.3f}" for name, share in wrong.items()},
            "W₂ over Harmony's": f"{gap['ours'] / gap['Harmony']:.2f}",
            "W₂ over equal's": f"{gap['ours'] / gap['equal']:.2f}",
            "time: Harmony": duration(seconds["Harmony"]),
            "time: ours": duration(seconds["ours"]),
        }

    for case in cases:
        results = np.array([trial(case, method) for method in METHODS.values()])
        results[:, 1] /= results[0, 1]  # so that all data count alike in the mean
        found.append(results)
        yield row(case.data, case.mix, results)
    yield row("mean", "", np.mean(found, axis=0))


def _fit_seconds(count, size):
    """Return the time of a corrector's fit, and of one plain fit between two of its batches."""
    X, Y = problems.atlas(count * size, size)
    Z, batch = np.r_[Y, X], np.repeat(np.arange(count + 1), size)
    ours(Z[:: size // 3000], batch[:: size // 3000].clip(0, 1))  # compile
    plain = SinkhornMap(reference="gaussian", shrinkage="auto")
    plain.fit(X[:9000], Y[:9000])
    corrector = functools.partial(BatchCorrector(reference=0).fit, Z, batch=batch)
    return timed(corrector)[0], timed(lambda: plain.fit(X[:size], Y))[0]


def batch_cost():
    for count, size in [(1, 50_000), (1, 5000), (20, 5000)]:
        (seconds, plain), peak = in_fresh_process(_fit_seconds, count, size)
        yield {
            "batches to move": count,
            "cells in each": f"{size:,}",
            "fit": duration(seconds),
            "for each batch": duration(seconds / count),
            "over a plain fit": times(seconds / count / plain),
            "peak MiB": peak,
        }


if __name__ == "__main__":
    parser = command_line(__doc__, ["batches", "batch_cost"])
    parser.add_argument("--cytof", type=Path, required=True, help="see batch_scenarios.py")
    parser.add_argument("--half", choices=HALVES, default=HALVES[1])
    options = parser.parse_args()
    print(machine())
    tables = {"batches": batches(options.half, options.cytof), "batch_cost": batch_cost()}
    for name in options.only:
        report(name, tables[name], options.save)
