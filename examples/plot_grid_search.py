"""
Search over ε for both maps
===========================

Learn a map from the colours of one photograph to those of another, in a stock ``Pipeline`` and
``GridSearchCV``, and score it on pixels that the search never saw.
"""

# %%
# The two samples have different sizes, so they go in as stacked rows with a domain label.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import Pipeline

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap.metrics import w2_scorer
from skentropicmap.model_selection import stack_samples
from skentropicmap.plot import EpsilonCurveDisplay, TransportMapDisplay
from skentropicmap.preprocessing import UnitBallScaler

rng = np.random.default_rng(0)
X = rng.choice(load_sample_image("china.jpg").reshape(-1, 3), 3000)
Y = rng.choice(load_sample_image("flower.jpg").reshape(-1, 3), 4000)
Z, domain = stack_samples(X, Y)
Z_train, Z_test, domain_train, domain_test = train_test_split(
    Z, domain, stratify=domain, random_state=0
)

# %%
# With ``relative=True``, ε is a multiple of the data's own scale, so one grid suits any units.
epsilons = np.geomspace(0.002, 1, 7)
folds = StratifiedKFold(3, shuffle=True, random_state=0)
searches = {}
for kind in (EntropicMap, SinkhornMap):
    pipeline = Pipeline([("scale", UnitBallScaler()), ("map", kind(relative=True))])
    search = GridSearchCV(pipeline, {"map__epsilon": epsilons}, scoring=w2_scorer, cv=folds)
    searches[kind.__name__] = search.fit(Z_train, domain_train)

# %%
# The baseline is the same pipeline with no map.
identity = pipeline.set_params(map="passthrough").fit(Z_train)
unmoved = -w2_scorer(identity, Z_test, domain_test)
print(f"{'identity':12} held-out W2 {unmoved:.4f}")
for name, search in searches.items():
    distance, epsilon = -search.score(Z_test, domain_test), search.best_params_["map__epsilon"]
    print(f"{name:12} held-out W2 {distance:.4f} at epsilon = {epsilon:.2g} s")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
curves = {
    name: (epsilons, -search.cv_results_["mean_test_score"], search.cv_results_["std_test_score"])
    for name, search in searches.items()
}
EpsilonCurveDisplay(curves, identity=unmoved).plot(left)
left.set(yscale="log", title="The search")
best = searches["EntropicMap"].best_estimator_
TransportMapDisplay.from_estimator(
    best["map"], best["scale"].transform(Z_test), domain_test, ax=right, max_arrows=50
)
right.set_title("The best entropic map, on the test pixels")
figure.savefig("grid_search.png", dpi=120)
print("Saved grid_search.png")
