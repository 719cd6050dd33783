"""What importing and installing the package do."""

import inspect
from pathlib import Path

import pytest

import skentropicmap
from skentropicmap._backends.cpu import sweeping

from .processes import ROOT, run_python


def test_import_is_silent_and_light():
    code = """
        import sys
        import skentropicmap
        from skentropicmap import datasets, gaussian, metrics, model_selection, plot
        skentropicmap.SinkhornMap().fit([[0, 1], [2, 3]], [[1, 1], [4, 0]]).transform([[0, 0]])
        heavy = {"ot", "pykeops", "keopscore", "torch", "matplotlib", "dask"} & set(sys.modules)
        assert not heavy, heavy
    """
    assert run_python(code) == ""


@pytest.mark.parametrize("name", skentropicmap.__all__)
def test_the_source_of_a_public_name_can_be_shown(name):
    assert f" {name}(" in inspect.getsource(getattr(skentropicmap, name))


def test_compiled_code_is_cached_outside_the_package():
    """pip would leave it behind, as an empty package that shadows the next install."""
    assert ROOT / "skentropicmap" not in Path(sweeping.sweep.stats.cache_path).parents
