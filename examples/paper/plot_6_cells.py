"""
6. On cells, the entropic map wins as ε shrinks
===============================================

Cells have no true map, so the measure is the exact W₂ between the mapped test source and the test
target, after a PCA to 30 dimensions and scaling into the unit ball.

The paper's cells (Schiebinger et al., 2019) are not available to this project. Days 2 and 3 of a
CITE-seq time course stand in. To use your own, pass ``--table cells.csv --time day``: all other
numeric columns are features, and the two earliest times are compared unless you pass ``--times``.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from trials import COLOURS, MAPS, command_line, error_bars

from skentropicmap.datasets import fetch_cite
from skentropicmap.metrics import w2_scorer, wasserstein2
from skentropicmap.preprocessing import UnitBallScaler

parser = command_line()
parser.add_argument("--table", help="a CSV file with a row for each cell")
parser.add_argument("--time", default="day", help="the name of its time column")
parser.add_argument("--times", nargs=2, help="the source's time and the target's")
options = parser.parse_args()

if options.table:
    table = pd.read_csv(options.table, sep=None, engine="python", encoding="utf-8-sig")
    if options.time not in table:
        parser.error(f"the table has no column {options.time!r}: name its time column with --time")
    time = table.pop(options.time)
    if not options.times and not pd.api.types.is_numeric_dtype(time):
        parser.error("the times are not numbers, so they have no order: pass --times")
    times = pd.Series(options.times or np.unique(time.dropna())[:2]).astype(time.dtype)
    if time[time.isin(times)].nunique() < 2:
        parser.error(f"two times are needed, and the table has {time.unique().tolist()}")
    # A saved row index would pass for a feature.
    features = table.select_dtypes("number").filter(regex="^(?!Unnamed: )")
    if features.empty:
        parser.error("the table has no numeric features: save it with decimal points")
    left_out = list(table.columns.difference(features.columns))
    print(f"{features.shape[1]} features; left out: {left_out}")
    cells, later = features[time.isin(times)], (time[time.isin(times)] == times[1]).to_numpy()
else:
    course = fetch_cite([2, 3])
    cells, later = course.data, course.day == 3
pca = PCA(min(30, *cells.shape), random_state=0)
Z, domain = make_pipeline(pca, UnitBallScaler()).fit_transform(cells), later.astype(int)

# %%
# The experiment is a stock grid search, over random halves.
epsilons = np.geomspace(3e-4, 0.3, 7)
halves = StratifiedShuffleSplit(20 if options.paper else 2, test_size=0.5, random_state=0)
_, ax = plt.subplots(layout="constrained")
for name, kind in MAPS.items():
    search = GridSearchCV(kind(), {"epsilon": epsilons}, scoring=w2_scorer, cv=halves, refit=False)
    results = search.fit(Z, domain).cv_results_
    distances = -np.array([results[f"split{k}_test_score"] for k in range(halves.n_splits)])
    error_bars(ax, epsilons, distances, color=COLOURS[name], fmt="o-", label=name)
    print(f"{name}: W2 {-search.best_score_:.3f} at ε = {search.best_params_['epsilon']:.2g}")

splits = list(halves.split(Z, domain))
identity = np.mean([-w2_scorer("passthrough", Z[test], domain[test]) for _, test in splits])
floor = np.mean([wasserstein2(*(Z[rows][domain[rows] == 1] for rows in pair)) for pair in splits])
for name, level, dashes in [("identity", identity, "--"), ("the training target", floor, ":")]:
    ax.axhline(level, color="0.3", linestyle=dashes, label=name)
    print(f"{name}: W2 {level:.3f}")
ax.set(xscale="log", xlabel="ε", ylabel="held-out W₂")
ax.legend()
plt.show()
