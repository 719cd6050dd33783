"""The entropic and debiased maps: how they are fitted, applied and stored."""

import math
import threading
import warnings
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from .._backends import backend_for_fit, backend_for_queries
from .._backends.protocol import Backend
from .._measure import Measure
from .._progress import converging
from .._solver import Problem, Solution, solve, solve_symmetric
from .._typing import Array
from .correction import Correction, SelfProblem
from .coupling import Coupling, Direction
from .linear import LinearMap, Stretch, automatic_shrinkage
from .sample import Sample


class Settings(NamedTuple):
    """An estimator's parameters, resolved to plain values in the units of the data."""

    epsilon: float
    tol: float | None
    max_iter: int
    backend: str
    verbose: bool
    rho: tuple[float, float] = (math.inf, math.inf)
    reference: str | None = None
    """The map that debiasing is exact on, or None for the entropic map."""
    shrinkage: float | None = 0.0
    """None asks for the automatic rule."""
    correction: float = 1.0


class OneWay(NamedTuple):
    """The map in one direction."""

    direction: Direction
    correction: Correction | None
    weight: float

    def __call__(self, points: Array) -> Array:
        result = self.direction.displaced(points)
        if self.correction is not None:
            result += self.weight * self.correction(points)
        result += self.direction.end.measure.mean
        return result

    def jacobian(self, points: Array) -> Array:
        result = self.direction.jacobian(points)
        if self.correction is not None:
            result += self.weight * self.correction.jacobian(points)
        return result


class EntropicModel:
    """A coupling, and for a debiased map its corrections."""

    def __init__(
        self, settings: Settings, coupling: Coupling, correction: Correction | None
    ) -> None:
        self.settings, self.coupling = settings, coupling
        self.forward = OneWay(coupling.forward, correction, settings.correction)
        self._backward: OneWay | None = None
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Get ready for queries of the source's dtype."""
        single = self.coupling.source.rows.dtype == "float32"
        for part in (self.forward.direction, self.forward.correction):
            if part is not None:
                part.conditional.prepare(single)

    @property
    def backward(self) -> OneWay:
        """The same estimator of the reverse map. Its correction is solved at first use."""
        with self._lock:
            if self._backward is None:
                direction = self.coupling.backward
                correction = _fit_correction(direction, self.settings)
                self._backward = OneWay(direction, correction, self.settings.correction)
            return self._backward

    def to_state(self) -> dict[str, Any]:
        """Return the model as arrays and plain values. All else is derived from them."""
        coupling, correction = self.coupling, self.forward.correction
        stretch = None if correction is None else correction.problem.stretch
        return {
            "settings": self.settings._asdict(),
            "source": (coupling.source.rows, coupling.source.given_weights),
            "target": (coupling.target.rows, coupling.target.given_weights),
            "u": coupling.u,
            "lse": coupling.lse,
            "self_u": None if correction is None else correction.u,
            "stretch": None if stretch is None else tuple(stretch),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "EntropicModel":
        """Rebuild a model, without solving anything."""
        settings = Settings(**state["settings"])
        source, target = Sample(*state["source"]), Sample(*state["target"])
        problem = Problem.between(source.measure, target.measure, settings.epsilon, settings.rho)
        coupling = Coupling(source, target, problem, state["u"], state["lse"], settings.backend)
        if state["self_u"] is None:
            return cls(settings, coupling, None)
        stretch = None if state["stretch"] is None else Stretch(*state["stretch"])
        own = SelfProblem(source.measure, settings.epsilon, stretch)
        return cls(settings, coupling, Correction(own, state["self_u"], settings.backend))


def fit_coupling(
    source: Sample, target: Sample, settings: Settings, previous: Coupling | None = None
) -> tuple[Coupling, Solution, Backend]:
    """Solve the problem between two samples, from an earlier solution if there is one."""
    problem = Problem.between(source.measure, target.measure, settings.epsilon, settings.rho)
    shape = target.measure.unit.shape
    backend = backend_for_fit(settings.backend, len(source.measure.unit), *shape)
    guess = None
    if previous is not None and previous.target.rows.shape[1] == shape[1]:
        guess = previous.guess_for(problem)
    with converging(settings.verbose, "Sinkhorn", settings.tol or 1e-5) as report:
        solution = solve(problem, backend, settings.tol, settings.max_iter, guess, report)
    _warn_unless_converged(solution, settings, "Sinkhorn")
    coupling = Coupling(source, target, problem, solution.u, solution.lse, settings.backend)
    return coupling, solution, backend


def fit_model(coupling: Coupling, settings: Settings) -> EntropicModel:
    """Complete a coupling to the kind of map that the settings name."""
    return EntropicModel(settings, coupling, _fit_correction(coupling.forward, settings))


def _fit_correction(direction: Direction, settings: Settings) -> Correction | None:
    if settings.reference is None:
        return None
    start, stretch = direction.start.measure, None
    if settings.reference == "gaussian":
        end, shrinkage = direction.end.measure, settings.shrinkage
        shrinkage = automatic_shrinkage(start, end) if shrinkage is None else shrinkage
        stretch = LinearMap.between(start, end, shrinkage).stretch
    return fit_self_problem(start, settings, stretch)


def fit_self_problem(
    measure: Measure, settings: Settings, stretch: Stretch | None = None
) -> Correction:
    """Solve the problem from a sample to itself, or to its image under a linear map."""
    own = SelfProblem(measure, settings.epsilon, stretch)
    backend = backend_for_queries(settings.backend, len(measure.unit), *measure.unit.shape)
    with converging(settings.verbose, "Debiasing", settings.tol or 1e-3) as report:
        solution = solve_symmetric(
            own.measure, own.scale, backend, settings.tol, settings.max_iter, report
        )
    _warn_unless_converged(solution, settings, "The debiasing problem")
    return Correction(own, solution.u, settings.backend)


def _warn_unless_converged(solution: Solution, settings: Settings, subject: str) -> None:
    if solution.converged:
        return
    if solution.sweeps >= settings.max_iter:
        cause, cure = f"in max_iter={settings.max_iter} sweeps", "Raise max_iter, epsilon or tol."
    else:
        cause, cure = "within float64's precision", "Raise epsilon or tol."
    warnings.warn(
        f"{subject} did not converge {cause}: the marginal error is {solution.marginal_error:.2g} "
        f"at epsilon={settings.epsilon:.3g}, so the map may be inexact. {cure}",
        ConvergenceWarning,
        stacklevel=2,
    )
