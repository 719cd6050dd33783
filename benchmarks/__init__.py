"""Measurements. Run each from the repository root, as `python -m benchmarks.NAME`.

With `--save`, a command also writes its tables to `doc/measured`, where the docs read them.
"""
