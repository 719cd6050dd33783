"""Turn either input form into two weighted samples, for `fit`, `score` and the scorer."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ._labels import encode_labels, find_label, have_an_order, listed, plain_label
from ._measure import Measure
from ._solver.exact import squared_wasserstein
from ._typing import Array
from ._validation import check_points, check_weights, column_names, on_host

PREPROCESSING_CURE = (
    "To preprocess both samples alike, use the stacked form (model_selection.stack_samples) "
    "or TransformedMap: a Pipeline never transforms y."
)


class Samples(NamedTuple):
    """A source and a target. The points may share memory with the caller's."""

    source: Array
    target: Array
    source_weight: Array | None = None
    target_weight: Array | None = None
    is_source: Array | None = None
    """For each stacked row, whether it is a source row. None in the paired form."""
    labels: tuple[Any, Any] = (None, None)
    groups: Array | None = None
    """For a search: the group of each source row, and then of each target row."""

    def row_weights(self) -> tuple[Array, Array]:
        """Return both samples' weights, with ones where none were given."""
        source, target = self.source_weight, self.target_weight
        return (
            np.ones(len(self.source)) if source is None else source,
            np.ones(len(self.target)) if target is None else target,
        )

    def measures(self) -> tuple[Measure, Measure]:
        """Return both samples in the solver's form."""
        source, _ = Measure.from_rows(self.source, self.source_weight)
        target, _ = Measure.from_rows(self.target, self.target_weight)
        return source, target

    def wasserstein2(self) -> float:
        """Return the exact W₂ between the samples."""
        return math.sqrt(squared_wasserstein(*self.measures()))


def split_samples(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    target_weight: Any = None,
    source: Any = None,
    target: Any = None,
) -> Samples:
    """Read (X, Y), or stacked rows and their domain labels.

    `source` names the source's label, and `target`, after a fit, the only other one allowed.
    """
    if y is None:
        raise ValueError(
            "A transport map requires y to be passed, but the target y is None: pass the target "
            "sample, or a domain label for each row of X."
        )
    points, y = check_points(X, "X"), on_host(y)
    if not (hasattr(y, "shape") or sparse.issparse(y)):
        y = np.asarray(y)
    if _holds_labels(X, points, y, source):
        samples = _from_stacked(points, y, sample_weight, target_weight, source)
        if target is not None and samples.labels[1] != target:
            raise ValueError(
                f"y has the target label {samples.labels[1]!r}, but the map was fitted onto "
                f"{target!r}: select those rows, or pass the other sample as y."
            )
        return samples
    column = np.asarray(y)[:, None] if len(y.shape) == 1 else y
    return pair_samples(X, column, sample_weight, target_weight, "y", points)


def pair_samples(
    X: Any,
    Y: Any,
    sample_weight: Any,
    target_weight: Any,
    name: str = "Y",
    points: Array | None = None,
) -> Samples:
    """Read two separate samples. The second is called `name`, and `points` is X if checked."""
    points, target = check_points(X, "X") if points is None else points, check_points(Y, name)
    if target.shape[1] != points.shape[1]:
        raise ValueError(
            f"X has {points.shape[1]} features and the target sample {name} has {target.shape[1]}: "
            f"give both the same columns. {PREPROCESSING_CURE}"
        )
    return Samples(
        points,
        _in_order(target, column_names(Y), column_names(X)),
        check_weights(sample_weight, len(points), "sample_weight", "X"),
        check_weights(target_weight, len(target), "target_weight", name),
    )


def _holds_labels(X: Any, points: Array, y: Any, source: Any) -> bool:
    if sparse.issparse(y) or len(y.shape) == 0 or y.shape[1:] not in [(), (1,)]:
        return False
    if points.shape[1] > 1:
        return len(y.shape) == 1 or y.shape[0] == len(points)
    values = np.asarray(y).ravel()
    if source is not None or (values.dtype.kind not in "iufb" and not _are_numbers(values)):
        return True
    plainly_a_sample = len(y.shape) == 2 and column_names(y) in (None, column_names(X))
    if not plainly_a_sample and len(values) == len(points) and len(np.unique(values)) == 2:
        raise ValueError(
            "X has 1 feature(s) and y has two distinct values, so y could be domain labels or a "
            "target sample. For labels, set source= to the source's label. For a sample, pass y "
            "as a column: np.reshape(y, (-1, 1))."
        )
    return False


def _are_numbers(values: Array) -> bool:
    return values.dtype == object and all(isinstance(v, int | float | np.number) for v in values)


def _from_stacked(
    points: Array, y: Any, sample_weight: Any, target_weight: Any, source: Any
) -> Samples:
    if y.shape[0] != len(points):
        raise ValueError(
            f"y has {y.shape[0]} labels and X has {len(points)} rows: pass one domain label for "
            "each row, or a two-dimensional target sample."
        )
    if target_weight is not None:
        raise ValueError(
            "target_weight is for a separate target sample. With domain labels, put the weights "
            "of all rows in sample_weight."
        )
    labels, codes = encode_labels(y, "y")
    if len(labels) == 1:
        raise ValueError(
            f"y has only one domain (1 class, in {len(points)} sample(s)), {listed(labels)}, and a "
            "map needs a source and a target. In cross-validation, shuffle or stratify the folds: "
            "cv=StratifiedKFold(shuffle=True)."
        )
    if len(labels) > 2:
        raise ValueError(
            f"y has {len(labels)} domains, {listed(labels)}, and a map joins two. Select two, or "
            "use skentropicmap.align to map many batches onto one."
        )
    if source is None and not have_an_order(labels):
        raise ValueError(
            f"The domain labels {listed(labels)} have no natural order: set source= to the label "
            "of the rows to be moved."
        )
    first = 0 if source is None else find_label(labels, source, "source")
    is_source = codes == first
    weights = check_weights(sample_weight, len(points), "sample_weight", "X")
    source_weight, target_weight = (
        None if weights is None else check_weights(weights[rows], rows.sum(), "sample_weight", name)
        for rows, name in [(is_source, "the source domain"), (~is_source, "the target domain")]
    )
    names = plain_label(labels[first]), plain_label(labels[1 - first])
    return Samples(
        points[is_source], points[~is_source], source_weight, target_weight, is_source, names
    )


def _in_order(target: Array, names: list[Any] | None, wanted: list[Any] | None) -> Array:
    """Match the target's columns to the source's by name."""
    if names is None or wanted is None or names == wanted:
        return target
    position = {name: k for k, name in enumerate(names)}
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"The target sample lacks the columns {listed(missing)} of X: give both the same "
            f"column names. {PREPROCESSING_CURE}"
        )
    return target[:, [position[name] for name in wanted]]
