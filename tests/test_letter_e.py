"""The letter-E experiment measures what it claims to, and its page's example runs."""

import re

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.stats import norm

from benchmarks.letter_e import guarantee, letters, others, tunings
from benchmarks.letter_e.truth import Population
from tests.project import run_examples

TRUTH = letters.population()


def test_integrated_errors_match_their_closed_forms():
    # Along a slanted line each class is a mixture of normals, and no two grid points tie.
    direction = np.array([np.cos(1), np.sin(1)])
    negative, positive = (norm(centres @ direction, 0.3) for centres in letters.CENTRES)
    false = negative.sf(1).mean()
    missed = positive.cdf(1).mean()
    found = TRUTH.at_zero(TRUTH.points @ direction - 1)
    assert found == pytest.approx((false, (false + missed) / 2), abs=2e-4)


def test_the_error_is_read_where_the_rate_is_exactly_the_limit():
    x = np.linspace(-7, 8, 3001)
    truth = Population(x, norm.pdf(x) / 200, norm.pdf(x - 1) / 200)
    assert truth.error_at_limit(x) == pytest.approx((0.1 + norm.cdf(norm.isf(0.1) - 1)) / 2, 1e-4)
    assert truth.error_at_limit(0 * x) == pytest.approx(0.5)
    assert TRUTH.error_at_limit(letters.best_scores(TRUTH)) == pytest.approx(0.367, abs=5e-4)


def test_samples_come_from_the_densities_that_are_integrated():
    def score(X):
        return X[:, 0] + 0.37 * np.abs(X[:, 1]) - 1.9

    X, y = letters.sample(50_000, seed=0)
    said = score(X) >= 0
    counted = said[y == 0].mean(), np.mean(said != y)
    assert counted == pytest.approx(TRUTH.at_zero(score(TRUTH.points)), abs=0.006)


def test_the_bootstrap_is_paired():
    baseline = np.random.default_rng(0).uniform(0.4, 0.5, 30)
    assert tunings.share_closed(0.3 + (baseline - 0.3) / 4, baseline, 0.3) == pytest.approx(
        (0.75, 0.75, 0.75)
    )
    share, low, high = tunings.share_closed(np.full(30, 0.35), baseline, 0.3)
    assert low < share < high


@pytest.mark.slow
def test_a_tiny_run_reports_every_tuning_and_writes_its_plots(tmp_path, capsys):
    """Two samples cannot rank the tunings. The full run of 100 does that."""
    tunings.run(tmp_path, samples=2, C=0.3)
    errors = dict(re.findall(r"^(\w+) +(0\.\d{4})", capsys.readouterr().out, re.MULTILINE))
    optimum = float(errors.pop("optimum"))
    assert tuple(errors) == tunings.TUNINGS
    # No test beats the likelihood ratio, and guessing has an error of a half.
    assert all(optimum <= float(error) < 0.5 for error in errors.values())
    for name in ("boundaries", "roc"):
        assert imread(tmp_path / f"letter-e-{name}.png").std() > 0.05


@pytest.mark.slow
def test_the_guarantee_is_broken_no_more_often_than_chance_allows(capsys):
    guarantee.run(150, C=1, gamma=1)
    assert "of 150: within" in capsys.readouterr().out


def test_the_other_problems_are_judged_on_unseen_rows(monkeypatch):
    monkeypatch.setattr(others, "TRAINING_ROWS", 100)

    def noise(rng):
        return rng.normal(size=(4000, 5)), rng.random(4000) < 0.5

    assert np.array(others.measure(noise, 0))[:, 0] == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
def test_the_examples_on_the_page_run():
    names = run_examples("explanation/neyman-pearson")
    assert names["rate"] == pytest.approx(0.05, abs=0.025)
    assert names["guaranteed_rate"] < 0.05
