"""Check the accuracy promise on many random hard problems, against the dense reference."""

import argparse
import collections
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends.cpu import truncated
from tests.hard_problems import promise_errors, random_case


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--largest", type=int, default=150, help="the most rows in a sample")
    parser.add_argument("--backend", default="numba")
    parser.add_argument(
        "--truncate", action="store_true", help="truncate the kernel also in small problems"
    )
    options = parser.parse_args()
    if options.truncate:
        truncated._FEWEST_PAIRS = 0

    outcomes, worst = collections.Counter(), np.zeros(3)
    for seed in range(options.first_seed, options.first_seed + options.count):
        case, debiased = random_case(seed, options.largest), seed // 8 % 2 == 1
        model = (SinkhornMap if debiased else EntropicMap)(case.epsilon, backend=options.backend)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(case.X, case.Y, case.a, case.b)
        try:
            ratios = promise_errors(case, model.transform, debiased)
        except RuntimeError:
            outcome, ratios = "no reference", np.zeros(3)
        else:
            outcome = "warned" if caught else "wrong in silence" if max(ratios) > 1 else "right"
        outcomes[outcome] += 1
        worst = np.maximum(worst, ratios)
        if outcome != "right":
            print(f"seed {seed}: {outcome}, {np.round(ratios, 2)} of the promise", flush=True)
    print(dict(outcomes))
    print("Worst error over the promise, on training, new and far points:", worst.round(2))


if __name__ == "__main__":
    main()
