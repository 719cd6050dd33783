"""The iterations, written once above the backend Protocol."""

from .problem import Problem
from .solve import COOLING, Solution, Start, solve
from .symmetric import solve_symmetric

__all__ = ["COOLING", "Problem", "Solution", "Start", "solve", "solve_symmetric"]
