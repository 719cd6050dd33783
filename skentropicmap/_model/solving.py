"""Run the solver on training rows, with a forecast, a progress bar, and a warning if it fails."""

import functools
import warnings

from sklearn.exceptions import ConvergenceWarning

from .._backends import Backend, Job, backend_for_fit, backend_for_queries
from .._backends.timing import pass_seconds
from .._geometry.measure import Measure
from .._solver import Problem, Solution, Start, solve, solve_symmetric
from .._solver.forecast import is_worth_timing, job_of, refuse_if_too_long
from .._solver.stopping import LOOSEST_PROMISE_TOL, PROMISED_ERROR
from .._utils.progress import is_shown, watching
from .correction import Correction, SelfProblem
from .plan import EntropicPlan
from .settings import Settings
from .training_rows import TrainingRows

# A job with fewer pairs is over too soon to be worth watching.
BRIEF_PAIRS = 100_000
# For a first estimate of the time: what a large problem and a symmetric one take, in plain sweeps.
_USUAL_SWEEPS, _USUAL_SYMMETRIC_SWEEPS = 8, 4


def forecast(job: Job, settings: Settings, backend: Backend | None = None) -> float | None:
    """Return the seconds that a job should take, if many and of interest. Refuse too many."""
    automatic = settings.backend == "auto"
    # A cluster's speed can't be told from here.
    watched = is_shown(settings.verbose) and settings.backend != "dask"
    if not is_worth_timing(len(job.x), *job.y.shape, watched=watched, may_refuse=automatic):
        return None
    seconds = pass_seconds(job, backend or backend_for_queries(settings.backend, job))
    if automatic:
        refuse_if_too_long(seconds, job)
    return job.sweeps * seconds


def self_forecast(measure: Measure, settings: Settings) -> float | None:
    """Return the `forecast` of the problem from a sample to itself."""
    return forecast(_self_job(measure, settings.epsilon), settings)


def _self_job(measure: Measure, epsilon: float) -> Job:
    return job_of(Problem.between(measure, measure, epsilon), _USUAL_SYMMETRIC_SWEEPS)


def fit_plan(
    source: TrainingRows,
    target: TrainingRows,
    settings: Settings,
    previous: EntropicPlan | Start | None = None,
) -> tuple[EntropicPlan, Solution, Backend]:
    """Solve the problem between two samples, from an earlier solution if there is one."""
    problem = Problem.between(source.measure, target.measure, settings.epsilon, settings.rho)
    n, (m, d) = len(source.measure.unit), target.measure.unit.shape
    job = job_of(problem, _USUAL_SWEEPS)
    backend = backend_for_fit(settings.backend, job)
    seconds = forecast(job, settings, backend)
    with watching(settings.verbose, "Sinkhorn", seconds, brief=n * m < BRIEF_PAIRS) as progress:
        if isinstance(previous, EntropicPlan):
            previous = previous.guess_for(problem) if previous.target.rows.shape[1] == d else None
        report = functools.partial(progress.converge, goal=settings.tol or LOOSEST_PROMISE_TOL)
        solution = solve(problem, backend, settings.tol, settings.max_iter, previous, report)
    _warn_unless_converged(solution, settings, "Sinkhorn")
    plan = EntropicPlan.from_solution(source, target, problem, solution, settings.backend)
    return plan, solution, backend


def fit_self_problem(own: SelfProblem, settings: Settings) -> Correction:
    """Solve the problem from a sample to itself, or to its image under a linear map."""
    n, epsilon = len(own.source.unit), settings.correction_epsilon
    job = _self_job(own.measure, settings.epsilon)
    backend = backend_for_queries(settings.backend, job)
    seconds = forecast(job, settings, backend)
    with watching(settings.verbose, "Debiasing", seconds, brief=n * n < BRIEF_PAIRS) as progress:
        report = functools.partial(progress.converge, goal=settings.tol or PROMISED_ERROR)
        solution = solve_symmetric(
            own.measure, own.scale(epsilon), backend, settings.tol, settings.max_iter, report
        )
    _warn_unless_converged(solution, settings, "The debiasing problem")
    return Correction(own, epsilon, own.effective_epsilon(epsilon) * solution.u, settings.backend)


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
