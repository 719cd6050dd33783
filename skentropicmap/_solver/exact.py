"""The unregularised plan, in memory linear in the samples.

Entropic potentials pick a few candidate edges for each point, and POT's network simplex solves
the problem on those. A pass over all pairs then checks the dual solution: it either proves that
no other edge can help, or names the edges to add.

Potentials here are φ and ψ with φᵢ + ψⱼ ≥ ⟨xᵢ, yⱼ⟩, on the unit points. An edge is i·m + j.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from .._backends import Logits, backend_for_fit
from .._backends.cpu import select
from .._backends.keops_setup import quiet_keops
from .._linalg import dot, squared_norms
from .._measure import Measure, natural_epsilon
from .._typing import Array
from .problem import Problem
from .solve import Start, solve

_CANDIDATES, _ADDITIONS = 12, 6
_ALL_EDGES_UP_TO = 10_000
_RELATIVE_GAP = 1e-10


def squared_wasserstein(source: Measure, target: Measure) -> float:
    """Return W₂², to a relative error of 1e-10 or to float64's rounding."""
    (n, d), m = source.unit.shape, len(target.unit)
    # A monotone plan along one axis is optimal in one dimension, and feasible in any.
    edges, flow = _staircase(source, target)
    if d == 1 or min(n, m) == 1:
        return _cost(source, target, edges, flow)
    if n * m <= _ALL_EDGES_UP_TO:
        used, flow, *_ = _simplex(source, target, np.arange(n * m), np.zeros(n), np.zeros(m))
        return _cost(source, target, used, flow)

    phi, psi = _rough_potentials(source, target)
    edges = _union(edges, _best_edges(source, target, phi, psi, _CANDIDATES, -math.inf))
    while True:
        used, flow, phi, psi = _simplex(source, target, edges, phi, psi)
        cost = _cost(source, target, used, flow)
        slack = max(0.5 * _RELATIVE_GAP * cost / (source.spread * target.spread), 1e-14)
        more = _union(edges, _best_edges(source, target, phi, psi, _ADDITIONS, slack))
        if len(more) == len(edges) or cost == 0.0:
            return cost
        edges = more


def _union(first: Array, second: Array) -> Array:
    """Return the distinct edges. `np.union1d` hashes them, which is slower than a sort."""
    edges = np.sort(np.concatenate([first, second]))
    return edges[np.diff(edges, prepend=-1) > 0]


def _staircase(source: Measure, target: Measure) -> tuple[Array, Array]:
    """Return the edges and flows of the north-west corner rule."""
    rows, columns = np.argsort(source.unit[:, 0]), np.argsort(target.unit[:, 0])
    ends = [
        np.cumsum(side.weights[order])[:-1] for side, order in [(source, rows), (target, columns)]
    ]
    levels = np.concatenate(ends)
    order = np.argsort(levels, kind="stable")
    row_steps = np.concatenate([[0], np.cumsum(order < len(rows) - 1)])
    edges = rows[row_steps] * len(columns) + columns[np.arange(len(row_steps)) - row_steps]
    return edges, np.maximum(np.diff(levels[order], prepend=0.0, append=1.0), 0.0)


def _rough_potentials(source: Measure, target: Measure) -> tuple[Array, Array]:
    """Lower ε until most of a typical row's mass lies on its candidate edges."""
    (n, d), m = source.unit.shape, len(target.unit)
    problem = Problem.between(source, target, 0.01 * natural_epsilon(source, target))
    backend, guess = backend_for_fit("auto", n, m, d), None
    # Each row of the smaller sample spreads over several columns, so watch the larger sample.
    problem = problem.reversed() if n < m else problem
    rows, columns = problem.source.measure, problem.target.measure
    watched = slice(None, None, max(1, len(rows.unit) // 500))
    for _ in range(8):
        solution = solve(problem, backend, 1e-2, 200, guess)
        logits = Logits(problem.scale, np.log(columns.weights) + solution.u, np.float64)
        best, _ = select(rows.unit[watched], columns.unit, logits, _CANDIDATES // 2)
        found = solution.lse / problem.scale, -solution.u / problem.scale
        if np.exp(best - solution.lse[watched, None]).sum(axis=1).mean() > 0.6:
            break
        problem = problem.at(4 * problem.scale)
        guess = Start(problem.scale, 4 * solution.u)
    return found[::-1] if n < m else found


def _best_edges(
    source: Measure, target: Measure, phi: Array, psi: Array, count: int, least: float
) -> Array:
    """Return each point's `count` best edges, among those with ⟨x, y⟩ − φ − ψ above `least`."""

    def seen_from(
        own: Measure, own_potential: Array, other: Measure, potential: Array
    ) -> tuple[Array, Array]:
        scores, chosen = select(own.unit, other.unit, Logits(1.0, -potential, np.float64), count)
        kept = np.nonzero(scores - own_potential[:, None] > least)
        return kept[0], chosen[kept].astype(np.intp)

    m, (rows, their_columns) = len(psi), seen_from(source, phi, target, psi)
    if not len(rows):
        return rows
    columns, their_rows = seen_from(target, psi, source, phi)
    return np.concatenate([rows * m + their_columns, their_rows * m + columns])


@functools.cache
def _pot() -> Any:
    """Import POT, which loads torch, JAX, and through GeomLoss KeOps, where they are installed."""
    with quiet_keops():
        import ot
    return ot


def _simplex(
    source: Measure, target: Measure, edges: Array, phi: Array, psi: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the optimal plan's edges and flows within `edges`, and its potentials."""
    n, m = len(phi), len(psi)
    i, j = np.divmod(edges, m)
    # POT's sparse solver takes no starting point, but reduced costs have the same effect.
    costs = phi[i] + psi[j]
    for part in _parts(len(edges), source.unit.shape[1]):
        costs[part] -= np.einsum("ij,ij->i", source.unit[i[part]], target.unit[j[part]])
    lowest = costs.min()
    graph = sparse.coo_array((costs - lowest, (i, j)), (n, m))
    plan, log = _pot().emd(source.weights, target.weights, graph, numItermax=2**62, log=True)
    if log["warning"] is not None:
        raise RuntimeError(f"POT's network simplex failed: {log['warning']}")
    used = plan.row.astype(np.intp) * m + plan.col
    return used, plan.data, phi - log["u"] - lowest, psi - log["v"]


def _cost(source: Measure, target: Measure, edges: Array, flow: Array) -> float:
    i, j = np.divmod(edges, len(target.unit))
    cost = float(np.sum((source.mean - target.mean) ** 2))
    for part in _parts(len(edges), source.unit.shape[1]):
        gaps = source.spread * source.unit[i[part]] - target.spread * target.unit[j[part]]
        cost += dot(flow[part], squared_norms(gaps))
    return cost


def _parts(count: int, dimension: int) -> list[slice]:
    step = max(1, 2**18 // dimension)
    return [slice(start, start + step) for start in range(0, count, step)]
