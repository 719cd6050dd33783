"""Put one data frame under another."""

from typing import Any

import narwhals as nw


def stack_frames(first: Any, second: Any) -> Any:
    """Stack two narwhals frames that have the same columns, in any order and of any types."""
    if first.implementation != second.implementation:
        raise ValueError("X and Y are data frames of different libraries: convert one of them.")
    second = second.select(nw.nth(*map(second.columns.index, first.columns)))
    if first.implementation.is_pandas_like():
        pair = [frame.to_native() for frame in (first, second)]
        shared = {
            name: type(a)(a.categories.union(b.categories, sort=False))
            for name, a, b in zip(first.columns, *(frame.dtypes for frame in pair), strict=True)
            if hasattr(a, "categories") and hasattr(b, "categories") and a != b
        }  # pandas would turn unequal categoricals into objects
        return nw.concat(
            [nw.from_native(frame.astype(shared) if shared else frame) for frame in pair]
        )
    # polars joins only equal types, and one sample may hold integers where the other has floats.
    casts = [
        nw.col(name).cast(nw.Float64 if _is_number(a) and _is_number(b) else nw.String)
        for (name, a), b in zip(first.schema.items(), second.schema.dtypes(), strict=True)
        if a != b
    ]
    return nw.concat([frame.with_columns(casts) if casts else frame for frame in (first, second)])


def _is_number(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean)
