"""The Displays draw the numbers that they are given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skentropicmap import EntropicMap, TransportMapCV
from skentropicmap.model_selection import stack_samples
from skentropicmap.plot import EpsilonCurveDisplay, TransportMapDisplay

Figure = pytest.importorskip("matplotlib.figure").Figure


def test_arrows_join_points_to_their_images(pair):
    names = [r"$\notmath{$", "b"]
    Z, domain = stack_samples(*(pd.DataFrame(side, columns=names) for side in pair))
    model = EntropicMap().fit(Z, domain)
    display = TransportMapDisplay.from_estimator(
        model, Z, domain, ax=Figure().subplots(), max_arrows=7
    )
    arrows = display.arrows_
    start = pd.DataFrame(arrows.XY, columns=names)
    assert len(start) == 7
    assert_allclose(start + np.c_[arrows.U, arrows.V], model.transform(start))
    assert display.ax_.get_xlabel() == names[0]
    display.figure_.draw_without_rendering()  # fails if the label is read as mathematics


@pytest.mark.parametrize("d", [1, 5])
def test_other_dimensions_are_drawn_in_a_plane(rng, d):
    X, Y = rng.normal(size=(2, 50, d)) * 0.01
    Y[:, -1] += 10
    display = TransportMapDisplay.from_estimator(
        EntropicMap().fit(X, Y), X, Y, ax=Figure().subplots()
    )
    assert_allclose(np.abs(display.arrows_.U), 10, atol=0.1)


def test_epsilon_curves(pair):
    search = TransportMapCV(epsilons=[0.1, 1], cv=2).fit(*pair)
    display = EpsilonCurveDisplay.from_estimator(search, ax=Figure().subplots())
    drawn = {line.get_label(): line.get_ydata() for line in display.ax_.lines}
    scores = np.concatenate([drawn[kind] for kind in ("entropic", "halfway", "gaussian")])
    assert_allclose(scores, -search.cv_results_["mean_test_score"])
    assert (drawn["identity"][0], drawn["sampling floor"][0]) == (
        -search.identity_score_,
        -search.floor_score_,
    )
