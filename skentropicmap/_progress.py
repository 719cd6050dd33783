"""Progress bars, for a terminal or a notebook.

`sklearn.callback` reports only on `fit`, and only in counted steps, so tqdm draws them all.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

# A job that ends sooner shows no bar.
DELAY_SECONDS = 0.5


@contextlib.contextmanager
def counting(verbose: bool, title: str, total: int, unit: str) -> Iterator[Callable[[int], Any]]:
    """Yield a function to call with each amount of work done."""
    if not verbose:
        yield lambda amount: None
        return
    with _bar(title, total=total, unit=unit) as bar:
        yield bar.update


@contextlib.contextmanager
def converging(verbose: bool, title: str, goal: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each marginal error. The bar follows its logarithm."""
    if not verbose:
        yield lambda error: None
        return
    layout = "{l_bar}{bar}| [{elapsed}{postfix}]"
    with _bar(title, total=100, bar_format=layout, miniters=0) as bar:

        def report(error: float) -> None:
            percent = int(100 * math.log(error / 2) / math.log(min(goal, 1.0) / 2))
            bar.set_postfix_str(f"marginal error {error:.1e}", refresh=False)
            bar.update(max(0, min(percent, 99) - bar.n))

        yield report
        bar.update(100 - bar.n)


def _bar(title: str, **options: Any) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=title, delay=DELAY_SECONDS, **options)
