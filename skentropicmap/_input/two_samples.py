"""Turn either input form into two weighted samples, for `fit`, `score` and the scorer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.typing import Array
from .arrays import as_array, check_points, check_weights, on_host, refuse_containers
from .labels import Column, Labels, joined, listed, plain_label
from .names import Index, column_names, column_order, index_of, row_order

Reader = Callable[[Any, str], Any]
"""Checks a table, given its name: `check_points`, or one that lets raw rows pass."""

PREPROCESSING_CURE = (
    "To preprocess both samples alike, use the stacked form (model_selection.stack_samples) "
    "or TransformedMap: a Pipeline never transforms y."
)


class TwoSamples(NamedTuple):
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
    table: Any = None
    """The caller's X, which names the features."""
    indexes: tuple[Index, Index] = (None, None)
    """The index of X, and that of a separate target sample."""

    @property
    def arrays(self) -> tuple[Array, Array, Array | None, Array | None]:
        """The rows and the weights, as the model's functions take them."""
        return self.source, self.target, self.source_weight, self.target_weight

    def row_weights(self) -> tuple[Array, Array]:
        """Return both samples' weights, with ones where none were given."""
        source, target = self.source_weight, self.target_weight
        return (
            np.ones(len(self.source)) if source is None else source,
            np.ones(len(self.target)) if target is None else target,
        )

    def with_groups(self, groups: Any, target_groups: Any) -> "TwoSamples":
        """Add the groups of X's rows, and those of a separate target's."""
        if groups is None and target_groups is None:
            return self
        n, m, (index, target_index) = len(self.source), len(self.target), self.indexes
        stacked = self.is_source is not None
        if groups is None or (
            target_groups is not None if stacked else target_groups is None and n != m
        ):
            raise ValueError(
                "groups must have one label for each row of X, and target_groups one for each row "
                "of a separate target sample."
            )
        own = Labels.read(groups, "groups", index, n + m if stacked else n, "X")
        if self.is_source is not None:
            return self._replace(groups=own.codes[np.argsort(~self.is_source, kind="stable")])
        if target_groups is None:
            # Row k of the target is in the group of X's row k, unless both name the same rows.
            same = index is not None and target_index is not None and index.isin(target_index).all()
            order = row_order(index, target_index, "groups", "y") if same else None
            other = own if order is None else own._replace(codes=own.codes[order])
        else:
            other = Labels.read(target_groups, "target_groups", target_index, m, "y")
        pooled = joined(own.distinct[own.codes], other.distinct[other.codes])
        return self._replace(groups=Column.read(pooled, "groups").classes("groups")[1])


def split_samples(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    target_weight: Any = None,
    source: Any = None,
    target: Any = None,
    index: Index = None,
    read: Reader = check_points,
) -> TwoSamples:
    """Read (X, Y), or stacked rows and their domain labels.

    `source` names the source's label, and `target`, after a fit, the only other one allowed.
    `index` names X's rows, where preprocessing has dropped their own.
    """
    if y is None:
        raise ValueError(
            "A transport map requires y to be passed, but the target y is None: pass the target "
            "sample, or a domain label for each row of X."
        )
    points, y = read(X, "X"), on_host(refuse_containers(y, "y"))
    index = index_of(X) if index is None else index
    y = y if hasattr(y, "shape") else as_array(y, "y")
    if not _holds_labels(X, points, y, source):
        column = y if len(y.shape) != 1 else as_array(y, "y")[:, None]
        indexes = index, index_of(y)
        return _paired(X, points, column, "y", sample_weight, target_weight, indexes, read)
    samples = _stacked(points, index, y, sample_weight, target_weight, source)
    if target is not None and samples.labels[1] != target:
        raise ValueError(
            f"y has the target label {samples.labels[1]!r}, but the map was fitted onto "
            f"{target!r}: select those rows, or pass the other sample as y."
        )
    return samples._replace(table=X, indexes=(index, None))


def pair_samples(X: Any, Y: Any, sample_weight: Any, target_weight: Any) -> TwoSamples:
    """Read two separate samples."""
    indexes = index_of(X), index_of(Y)
    return _paired(X, check_points(X, "X"), Y, "Y", sample_weight, target_weight, indexes)


def _paired(
    X: Any,
    points: Array,
    Y: Any,
    name: str,
    sample_weight: Any,
    target_weight: Any,
    indexes: tuple[Index, Index],
    read: Reader = check_points,
) -> TwoSamples:
    target, names, wanted = read(Y, name), column_names(Y), column_names(X)
    if target.shape[1] != points.shape[1]:
        raise ValueError(
            f"X has {points.shape[1]} features and the target sample {name} has {target.shape[1]}: "
            f"give both the same columns. {PREPROCESSING_CURE}"
        )
    if names and wanted and (missing := sorted(set(wanted) - set(names), key=wanted.index)):
        raise ValueError(
            f"The target sample lacks the columns {listed(missing)} of X: give both the same "
            f"column names. {PREPROCESSING_CURE}"
        )
    return TwoSamples(
        points,
        target[:, column_order(names, wanted)],
        check_weights(sample_weight, len(points), "sample_weight", "X", indexes[0]),
        check_weights(target_weight, len(target), "target_weight", name, indexes[1]),
        table=X,
        indexes=indexes,
    )


def _holds_labels(X: Any, points: Array, y: Any, source: Any) -> bool:
    if sparse.issparse(y) or len(y.shape) == 0 or y.shape[1:] not in [(), (1,)]:
        return False
    if points.shape[1] > 1:
        return len(y.shape) == 1 or y.shape[0] == len(points)
    column = Column.read(y, "y")
    if column.categories is not None or column.present.dtype.kind not in "iufb":  # text
        return column_names(y) is None or column_names(y) != column_names(X)
    if y.shape[0] != len(points):
        return False
    distinct = np.unique(column.present)
    plainly_a_sample = len(y.shape) == 2 and column_names(y) in (None, column_names(X))
    if source is not None:
        named = any(label == source for label in distinct.tolist())
        return (
            (named or not plainly_a_sample)
            if len(distinct) <= 2
            else named and not plainly_a_sample
        )
    if len(distinct) == 2 and not plainly_a_sample:
        raise ValueError(
            "X has 1 feature(s) and y has two distinct values, so y could be domain labels or a "
            "target sample. For labels, set source= to the source's label. For a sample, pass y "
            "as a column: np.reshape(y, (-1, 1))."
        )
    return False


def _stacked(
    points: Array, index: Index, y: Any, sample_weight: Any, target_weight: Any, source: Any
) -> TwoSamples:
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
    domains = Labels.read(y, "y", index, len(points), "X")
    labels = domains.distinct
    if len(labels) == 1:
        raise ValueError(
            f"y has only one domain (1 class, in {len(points)} sample(s)), {listed(labels)}, and a "
            "map needs a source and a target. In cross-validation, shuffle or stratify the folds: "
            "cv=StratifiedKFold(shuffle=True)."
        )
    if len(labels) > 2:
        raise ValueError(
            f"y has {len(labels)} domains, {listed(labels)}, and a map joins two. Select two, or "
            "use TimeCourse for several times, and BatchCorrector or align for several batches."
        )
    first = domains.first() if source is None else domains.find(source, "source")
    is_source = domains.codes == first
    weights = check_weights(sample_weight, len(points), "sample_weight", "X", index)
    source_weight, target_weight = (
        None if weights is None else check_weights(weights[rows], rows.sum(), "sample_weight", name)
        for rows, name in [(is_source, "the source domain"), (~is_source, "the target domain")]
    )
    names = plain_label(labels[first]), plain_label(labels[1 - first])
    return TwoSamples(
        points[is_source], points[~is_source], source_weight, target_weight, is_source, names
    )
