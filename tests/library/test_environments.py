"""Compiled code in the places where numba tends to fail."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import cssvm
from tests.library.problems import noisy_problem


def fitted_coefficients(_=None):
    return cssvm.CostSensitiveSVC(n_jobs=2).fit(*noisy_problem(0, 2000)).dual_coef_


def test_fits_run_side_by_side_in_threads():
    alone = fitted_coefficients()
    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(fitted_coefficients, range(4)):
            np.testing.assert_array_equal(together, alone)


def test_a_low_rank_fit_holds_blas_to_one_thread_and_then_releases_it():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = set()
    model = cssvm.LowRankSVC(n_landmarks=20)
    with threadpool_limits(2):
        model.fit(*noisy_problem(0, 300), callback=lambda _: seen.update(blas_threads()))
        assert (seen, blas_threads()) == ({1}, {2})

    before = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rows: clone(model).fit(*noisy_problem(0, rows)), [900, 9000] * 3))
    assert blas_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_forked_child_can_fit_after_its_parent():
    parent = fitted_coefficients()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_coefficients).get(60), parent)


@pytest.mark.slow
def test_an_install_with_nowhere_to_cache_still_fits(tmp_path):
    source = Path(cssvm.__file__).parent
    shutil.copytree(source, tmp_path / "cssvm", ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but a file in the place of each cache folder stops anyone.
    blocker = tmp_path / "cssvm" / "solver" / "__pycache__"
    blocker.touch()
    program = (
        "import cssvm; print(cssvm.__file__);"
        "print(cssvm.CostSensitiveSVC().fit([[0], [1]], [0, 1]).predict([[2]]))"
    )
    environment = {"HOME": str(blocker), "PATH": os.environ["PATH"]}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(tmp_path / "cssvm" / "__init__.py"), "[1]"]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_an_upgrade_that_changes_only_a_helper_is_compiled_again(tmp_path):
    source = Path(cssvm.__file__).parent
    solver = tmp_path / "cssvm" / "solver"
    shutil.copytree(source, solver.parent, ignore=shutil.ignore_patterns("__pycache__"))
    (solver / "loop.py").write_text(
        "from cssvm.solver.helper import helper\n"
        "from cssvm.solver.jit import compiled\n"
        "@compiled\n"
        "def loop(): return helper()\n"
    )

    def result_and_cache_hits(value):
        (solver / "helper.py").write_text(
            f"from cssvm.solver.jit import inlined\n@inlined\ndef helper(): return {value}\n"
        )
        program = "from cssvm.solver.loop import loop; print(loop(), len(loop.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert [result_and_cache_hits(value) for value in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
