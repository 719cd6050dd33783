"""Fitted maps, as small objects made from potentials. They know nothing of scikit-learn."""
