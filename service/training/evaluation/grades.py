"""How each risk grade did on the test rows."""

from collections.abc import Mapping

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from service.core.grades import grade_each
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.evidence import Evidence, GradeFigures
from service.training.evaluation.intervals import effective_rate

# The chance of any warning if all probabilities are right. The grades share it (Bonferroni).
FALSE_ALARM_RATE = 0.01
# With enough rows any excess is beyond chance, so it must also be this factor.
MIN_EXCESS = 1.1


def grade_figures(
    grades: Mapping[str, float], probability_bad: NDArray, test: TrainingData
) -> list[GradeFigures]:
    """From the safest grade to the riskiest. They count every row, whatever was decided."""
    by_row = np.array(grade_each(grades, probability_bad.tolist()))
    bad = ~test.good
    figures = []
    for name, highest in grades.items():
        members = by_row == name
        grade: GradeFigures = {
            "grade": name,
            "highest_probability_bad": highest,
            "rows": int(members.sum()),
            "bad": int(bad[members].sum()),
            "share": test.mean(members),
            "mean_probability_bad": None,
            "bad_rate": None,
            "p_value": None,
        }
        if members.any():
            predicted = test.mean(probability_bad, members)
            grade["mean_probability_bad"] = predicted
            grade["bad_rate"] = test.mean(bad, members)
            grade["p_value"] = _binomial_test(bad[members], test.counts[members], predicted)
        figures.append(grade)
    return figures


def _binomial_test(bad: NDArray, counts: NDArray, predicted: float) -> float:
    """The chance of at least so many defaults, if each loan had the predicted probability.

    Sampling weights count at their effective sample size, or they would overstate the evidence.
    """
    observed = effective_rate(bad, counts)
    return float(scipy.stats.binom.sf(observed.errors - 1, observed.among, predicted))


def grade_warnings(evidence: Evidence | None) -> list[Notice]:
    """Warn of each grade whose defaults are clearly more than predicted."""
    grades = evidence.get("grades", []) if evidence else []
    warnings = []
    for grade in grades:
        predicted = grade["mean_probability_bad"]
        observed = grade["bad_rate"]
        p_value = grade["p_value"]
        if predicted is None or observed is None or p_value is None:
            continue
        if p_value < FALSE_ALARM_RATE / len(grades) and observed > MIN_EXCESS * predicted:
            rates = {"predicted": predicted, "observed": observed, "rows": grade["rows"]}
            warnings.append(notice("grade_underestimated", grade["grade"], **rates))
    return warnings
