"""Triton without a GPU: values in its interpreter, and compilation for an H100.

Both are needed, because the interpreter accepts code that the compiler refuses. Each runs in
its own process: Triton picks between them when it is imported.
"""

import importlib.metadata
import importlib.util

import pytest
from packaging.version import Version

from ..processes import run_python

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "triton"])), reason="needs torch and triton"
)


def require_triton(version):
    if Version(importlib.metadata.version("triton")) < Version(version):
        pytest.skip(f"needs Triton {version}")


def test_contract_and_maps_in_the_interpreter():
    require_triton("3.7.1")  # earlier interpreters fail with NumPy 2.4
    code = """
        import sys, pytest
        chosen = "test_contract and not through_torch and not bounds or pots_plan or on_new_points"
        chosen += " or (named_case and SinkhornMap and (outlier or float32 or one))"
        files = ["tests/backends/test_contract.py", "tests/estimators/test_maps.py"]
        files += ["tests/solver/test_promise.py"]
        sys.exit(pytest.main([*files, "-q", "-x", "-k", chosen, "-p", "no:cacheprovider"]))
    """
    assert " passed" in run_python(code, TRITON_INTERPRET="1", SKENTROPICMAP_TEST_BACKENDS="triton")


def test_kernels_compile_for_sm_90_and_use_tensor_cores():
    require_triton("3.6")
    code = """
        import numpy as np, triton
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource
        from skentropicmap._backends.triton import backend, kernels

        for dtype, pointer in [(np.float32, "*fp32"), (np.float64, "*fp64")]:
            for d in (3, 784):
                for kernel, width in [(kernels.column_sums, None), (kernels.row_averages, 0),
                                      (kernels.row_averages, d), (kernels.draw, None)]:
                    constants = backend.constants(dtype, d, width)
                    special = dict.fromkeys(["lse", "out", "mass", "overlap"], "*fp64")
                    special |= dict.fromkeys(["n", "m", "width", "span"], "i32")
                    special |= dict.fromkeys(["places", "columns", "counts"], "*i32")
                    special |= {"estimates": "*fp32", "shift": "fp32"}
                    special |= dict.fromkeys(constants, "constexpr")
                    signature = {name: special.get(name, pointer) for name in kernel.arg_names}
                    source = ASTSource(kernel, signature, constants)
                    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
                    assert "mma" in compiled.asm["ptx"] or dtype is np.float64
                    assert compiled.metadata.shared <= 227 * 1024
    """
    run_python(code, TRITON_INTERPRET="0")
