"""The paper's experiments measure what they claim to, and its page's examples run."""

import re

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

from benchmarks.paper import synthetic
from benchmarks.paper.bootstrap import savings_draws
from benchmarks.paper.worlds import OVERLAPPING, SEPARABLE
from cssvm import mean_cost, savings_score
from tests.project import run_examples


def test_integrated_risks_match_their_closed_forms():
    assert OVERLAPPING.risk(lambda X: X[:, 1]) == pytest.approx(norm.cdf(-1), abs=5e-5)
    assert SEPARABLE.risk(lambda X: np.ones(len(X))) == pytest.approx(0.5, abs=1e-4)
    assert SEPARABLE.risk(SEPARABLE.bayes().predict) == 0
    # Both classes lose alike, and a positive is missed where x2 < -x1 / 2.
    least = quad(lambda x1: 2 * expit(x1) * norm.pdf(x1) * norm.cdf(-x1 / 2 - 1), -9, 9)[0]
    assert OVERLAPPING.risk(OVERLAPPING.bayes().predict) == pytest.approx(least, abs=5e-5)


@pytest.mark.parametrize("world", [OVERLAPPING, SEPARABLE])
def test_samples_come_from_the_densities_that_are_integrated(world):
    def rule(X):
        return np.where(X[:, 0] + X[:, 1] > 0.71, 1, -1)

    X, y, costs = world.sample(50_000, seed=0)
    assert mean_cost(y, rule(X), costs) == pytest.approx(world.risk(rule), abs=0.006)


def test_the_bootstrap_is_paired_and_centred_on_the_savings():
    rng = np.random.default_rng(0)
    good = rng.random(500) < 0.7
    costs = rng.random(500)
    approved = good ^ (rng.random(500) < 0.1)
    draws = savings_draws(good, np.column_stack([approved, approved]), costs, rng)
    assert (draws[:, 0] == draws[:, 1]).all()
    assert draws.mean() == pytest.approx(savings_score(good, approved, costs), abs=0.01)
    assert draws.std() > 0.02


def test_a_tiny_run_prints_its_risks_and_writes_its_plots(tmp_path, capsys):
    synthetic.run(tmp_path, samples=2, sizes=[40], grid={"C": [1]}, n_jobs=1)
    assert re.search(r"Bayes rule +0.1360\n +cost-blind rule +0.1587", capsys.readouterr().out)
    for name in ("costs", "boundaries", "class-means", "separable"):
        assert imread(tmp_path / f"{name}.png").std() > 0.05


def test_the_examples_on_the_page_run():
    names = run_examples("explanation/paper")
    assert names["search"].best_score_ > 0.5
    assert names["risk"] < names["bound"] < 0.5
