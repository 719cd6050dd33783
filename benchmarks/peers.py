"""The peers' solvers, each told how many iterations reach the goal, so that it wastes none.

A contender takes a `Course`, and yields ever longer runs. A run takes the samples to the
potentials f and g, for the cost ½‖x − y‖², so it includes building the cost.
"""

import functools
import math
import warnings
from unittest import mock

import numpy as np

from skentropicmap._backends import Job, Logits, backend_for_fit
from tests import reference

from .measuring import timed

GOAL = 1e-3


class Course:
    """One problem, and how long a contender may take on it."""

    def __init__(self, X, Y, multiple, patience, device="cpu"):
        self.X, self.Y, self.patience, self.device = X, Y, patience, device
        self.epsilon = float(multiple * reference.natural_scale(X, Y))

    def error(self, f, g):
        """The referee: the marginal error in dense float64."""
        X, Y, f, g = (np.asarray(array, float) for array in (self.X, self.Y, f, g))
        return reference.marginal_error(X, Y, f, g, self.epsilon)

    @functools.cached_property
    def plain_iterations(self):
        return self.count_iterations("numba")

    def count_iterations(self, backend):
        """Count Sinkhorn's own iterations from f = 0."""
        x, y = (np.asarray(side, float) for side in (self.X, self.Y))
        scale, log_a, log_b = (
            1 / self.epsilon,
            np.full(len(x), -math.log(len(x))),
            -math.log(len(y)),
        )
        start = Logits(scale, log_a - scale * (x**2).sum(axis=1) / 2, np.float64)
        backend = backend_for_fit(backend, Job.at(y, x, start))
        bias, pairs = log_b - backend.bind(y, x).log_sums(start)[0], backend.bind(x, y)
        for count in range(1, 100_000):
            mass = pairs.sweep(Logits(scale, bias, np.float32), log_a, 0.0).mass
            if np.abs(mass - 1 / len(y)).sum() <= 0.99 * GOAL:
                return count
            bias = bias + log_b - np.log(np.maximum(mass, 1e-30))
        raise RuntimeError("Sinkhorn did not converge")

    def finish(self, contender):
        """Return the contender's first run that reaches the goal and its time, or why none did."""
        for run in contender(self):
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                seconds, potentials = timed(run)
                error = self.error(*potentials)
            if error <= GOAL:
                return run, seconds
            if not error < 0.5:
                return None, "fails"
        return None, "slower"

    def affordable(self, run_of, probe=2):
        """Return how many iterations fit in the time allowed. This also warms a solver up."""
        run = run_of(probe)
        run()
        return int(self.patience / timed(run)[0] * (probe + 1))

    def attempts(self, run_of, most, growth):
        """Yield runs up to four times Sinkhorn's own count: past that, rounding is the limit."""
        first = self.plain_iterations
        return _ladder(run_of, first, min(most, 4 * first), growth)


def _ladder(run_of, first, most, growth):
    count = first
    while count <= most:
        yield run_of(count)
        count = math.ceil(growth * count)


def pot(course, dtype):
    import ot

    X, Y, epsilon = course.X.astype(dtype), course.Y.astype(dtype), course.epsilon
    a, b = (np.full(len(side), 1 / len(side), dtype) for side in (X, Y))

    def run(count):
        options = {"numItermax": count, "stopThr": 0, "log": True, "warn": False}
        log = ot.sinkhorn(a, b, ot.dist(X, Y), 2 * epsilon, **options)[1]
        return epsilon * np.log(log["u"] / a), epsilon * np.log(log["v"] / b)

    count = course.plain_iterations
    if count > 100:  # see whether it is hopeless, which denormal numbers often make it
        with warnings.catch_warnings(action="ignore"):
            short, long = (timed(functools.partial(run, k))[0] for k in (1, 21))
        if (long - short) / 20 * count > course.patience:
            return
    for share in (1, 1.1):
        yield functools.partial(run, math.ceil(share * count))


def ott(course, acceleration=None, gaussian_start=False):
    import jax
    from ott.geometry.geometry import Geometry
    from ott.geometry.pointcloud import PointCloud
    from ott.initializers.linear.initializers import GaussianInitializer
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.acceleration import AndersonAcceleration, Momentum
    from ott.solvers.linear.sinkhorn import Sinkhorn

    X, Y, epsilon = course.X, course.Y, course.epsilon
    options = {
        None: {},
        "momentum": {"momentum": Momentum(value=1.7)},
        "anderson": {"anderson": AndersonAcceleration(memory=5)},
    }[acceleration]

    def compiled(**limits):
        def solve(X, Y):
            cloud = PointCloud(X, Y, epsilon=2 * epsilon)
            start = GaussianInitializer()(LinearProblem(cloud), True) if gaussian_start else None
            geometry = Geometry(cloud.cost_matrix, epsilon=2 * epsilon)
            found = Sinkhorn(**options, **limits)(LinearProblem(geometry), init=start)
            # OTT's potentials hold the weights.
            f, g = (
                found.f / 2 + epsilon * math.log(len(X)),
                found.g / 2 + epsilon * math.log(len(Y)),
            )
            return f, g, found.n_iters, found.converged

        program = jax.jit(solve).lower(X, Y).compile()
        return lambda: jax.block_until_ready(program(X, Y))

    def run_of(count):
        run = compiled(min_iterations=count, max_iterations=count, inner_iterations=count)
        return lambda: run()[:2]

    most, first = course.affordable(run_of, 4), course.plain_iterations
    if acceleration:
        step = max(1, first // 50)
        most = max(most, step)
        *_, first, converged = compiled(
            threshold=GOAL, max_iterations=most, inner_iterations=step
        )()
        if not converged:
            return
    yield from _ladder(run_of, int(first), most, 1.1)


def _tensors(course):
    import torch

    return [torch.tensor(side, device=course.device) for side in (course.X, course.Y)]


def _on_host(potentials):
    return [potential.flatten().cpu().numpy() for potential in potentials]


def plain_keops(course):
    """Log-domain Sinkhorn, as KeOps's users write it."""
    import torch
    from pykeops.torch import LazyTensor

    epsilon, (n, m) = course.epsilon, (len(course.X), len(course.Y))

    def run(count):
        x, y = _tensors(course)
        scale = LazyTensor(torch.tensor([-0.5 / epsilon], device=course.device))
        logits = scale * LazyTensor(x, axis=0).sqdist(LazyTensor(y, axis=1))
        u = x.new_zeros((n, 1))
        for _ in range(count):
            v = math.log(n) - (logits + LazyTensor(u, axis=0)).logsumexp(axis=0)
            u = math.log(m) - (logits + LazyTensor(v, axis=1)).logsumexp(axis=1)
        return _on_host([epsilon * u, epsilon * v])

    run_of = functools.partial(functools.partial, run)
    yield from course.attempts(run_of, course.affordable(run_of, 1) // 2, 1.1)


def geomloss(course):
    """GeomLoss has no tolerance, so iterations at the last ε are added to its schedule."""
    from geomloss import SamplesLoss
    from geomloss._legacy import sinkhorn_divergence

    schedule, blur = sinkhorn_divergence.epsilon_schedule, math.sqrt(course.epsilon)
    loss = SamplesLoss(blur=blur, debias=False, potentials=True)

    def run(count):
        def longer(*arguments):
            return [*schedule(*arguments), *[course.epsilon] * count]

        with mock.patch.object(sinkhorn_divergence, "epsilon_schedule", longer):
            return _on_host(loss(*_tensors(course)))

    run_of = functools.partial(functools.partial, run)
    yield from _ladder(run_of, course.plain_iterations, 3 * course.affordable(run_of), 1.4)


def flash_sinkhorn(course, backend="alternating", tf32=True):
    """flash-sinkhorn, which needs a GPU. Its multiscale solver is for 3-D."""
    from flash_sinkhorn import SamplesLoss

    def run(**options):
        loss = SamplesLoss(backend=backend, half_cost=True, potentials=True, **options)
        return _on_host(loss(*_tensors(course)))

    def run_of(count):
        fixed = {"use_epsilon_scaling": False, "eps": course.epsilon, "n_iters": count}
        return functools.partial(run, allow_tf32=tf32, **fixed)

    if backend != "multiscale":
        yield from course.attempts(run_of, course.affordable(run_of), 1.2)
    elif course.X.shape[1] == 3:
        for tol in (GOAL, GOAL / 2, GOAL / 4):
            yield functools.partial(run, blur=math.sqrt(course.epsilon), tol=tol)
