"""The Displays draw the numbers that they are given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skentropicmap import EntropicMap, TimeCourse, TransportMapCV
from skentropicmap.model_selection import stack_samples
from skentropicmap.plot import EpsilonCurveDisplay, TimeCourseDisplay, TransportMapDisplay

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


def colours_of(display, cloud):
    return display.scatters_[cloud].get_facecolors()[:, :3]


@pytest.mark.parametrize("stacked", [False, True])
def test_points_take_the_colour_of_their_label(pair, stacked):
    X, Y = (
        pd.DataFrame(side, index=[f"{len(side)}-{k}" for k in range(len(side))]) for side in pair
    )
    names = ["_z", r"$\notmath{$", "unused"]
    labels, target_labels = (
        pd.Series(pd.Categorical.from_codes((side[0] > 1).astype(int), names), side.index)
        for side in (X, Y)
    )
    labels.iloc[0] = None
    arguments, given = (X, Y), {"labels": labels[::-1], "target_labels": target_labels[::-1]}
    if stacked:
        arguments, given = stack_samples(X, Y), {"labels": pd.concat(given.values())}
    display = TransportMapDisplay.from_estimator(
        EntropicMap().fit(*arguments), *arguments, ax=Figure().subplots(), **given
    )
    legend = display.ax_.get_legend()
    assert [text.get_text() for text in legend.get_texts()][3:] == names[:2]
    palette = np.array([handle.get_color()[:3] for handle in legend.legend_handles[3:]])
    assert_allclose(colours_of(display, "target"), palette[target_labels.cat.codes])
    assert_allclose(colours_of(display, "mapped")[1:], palette[labels.cat.codes[1:]])
    assert_allclose(colours_of(display, "source")[0], 0.7)
    display.figure_.draw_without_rendering()


@pytest.mark.parametrize(
    ("labels", "cure"), [(np.arange(90), "merge the rare"), ([1], "one label")]
)
def test_bad_labels(pair, labels, cure):
    with pytest.raises(ValueError, match=cure):
        TransportMapDisplay.from_estimator(EntropicMap().fit(*pair), *pair, labels=labels)


def test_arrows_lie_behind_the_points(pair):
    model = EntropicMap().fit(*pair)
    display = TransportMapDisplay.from_estimator(model, *pair, ax=Figure().subplots())
    assert all(display.arrows_.zorder < points.zorder for points in display.scatters_.values())


def test_a_time_course_is_drawn_to_scale(rng):
    types = np.array([r"$\notmath{$", "_b"])[np.repeat([0, 1, 0, 1], [30, 10, 10, 30])]
    Z = rng.normal(10 * (types == "_b"), 0.1)[:, None]
    course = TimeCourse().fit(Z, np.repeat([2, 7], 40))
    display = TimeCourseDisplay.from_estimator(course, types, ax=Figure().subplots())
    heights = [[bar.get_height() for bar in bars] for bars in display.bars_]
    assert_allclose(heights, [[0.75, 0.25], [0.25, 0.75]])
    assert set(display.bands_) == {(0, 0, 0), (0, 0, 1), (0, 1, 1)}
    x, y = display.bands_[0, 0, 1].get_paths()[0].vertices.T
    assert_allclose([np.ptp(y[x == x.min()]), np.ptp(y[x == x.max()])], 0.5, atol=1e-3)
    assert [text.get_text() for text in display.ax_.get_legend().texts] == sorted(set(types))
    display.figure_.draw_without_rendering()
    with pytest.raises(ValueError, match="merge"):
        TimeCourseDisplay.from_estimator(course, np.arange(80))
