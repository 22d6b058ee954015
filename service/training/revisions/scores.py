"""The held-out scores that a revision needs, and that an artefact does not hold.

They come from the file that the training stored. In four cases the fit is repeated, with the
parameters that the training chose and no search:

1. A guarantee on a refitted version. The fit before the refit must score the later loans.
2. Offers on a refitted version. That fit must score the test rows on other terms.
3. Any limit, where an earlier release stored no out-of-fold scores.
4. Any new policy on a refitted version that stored no test scores.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sqlalchemy import Connection

from cssvm.scoring import Assessment, Scorer
from service.core.errors import InvalidInput, Unavailable
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.schemas import Version
from service.models.upgrade import FIRST_SAFE_FORMAT, upgrade_parameters
from service.platform.jobs.queue import read_file
from service.training.book import Book
from service.training.evaluation.actions import assess_rows
from service.training.evaluation.baselines import Estimator
from service.training.evaluation.held_out import HeldOutScores, OutOfFoldScores, StoredScores
from service.training.evaluation.splits import hold_out
from service.training.fitting import estimator, fit, out_of_fold_scores
from service.training.schemas import TrainingOptions

AUC_TOLERANCE = 1e-6


def read_scores(connection: Connection, trained: Version) -> StoredScores | None:
    if not trained.test_scores_sha256:
        return None
    content = read_file(connection, trained.job_id) or b""
    if hashlib.sha256(content).hexdigest() != trained.test_scores_sha256:
        raise Unavailable(
            f"The test scores of version {trained.version} do not match their hash; "
            "restore a backup."
        )
    return StoredScores.unpack(content)


@dataclass
class TrainingScores:
    """One training's scores of those of its rows that have not been erased."""

    root: Version
    # Those of its training.
    options: TrainingOptions
    served: Artefact
    # The loans that are left, with the costs that the fit had.
    book: Book
    stored: StoredScores | None

    def __post_init__(self) -> None:
        if self.stored:
            self.stored = self.stored.of_places(self.book.loans.places)
            self.book = self.book.with_selected(self.stored.selected)

    @property
    def was_refitted(self) -> bool:
        """Whether the served model saw the test rows, and so is not the one that was measured."""
        return self.root.metrics["measured_on"] != "served_fit"

    @cached_property
    def is_test(self) -> NDArray:
        """After an erasure, only the stored scores still tell which rows were held out."""
        if not self.stored:
            return hold_out(self.book, self.options.seed).test
        places = self.book.loans.places
        is_test = np.isin(places, self.stored.test.places)
        if self.stored.measured_fit:  # the open loans among the test rows have no score
            is_test |= self.book.is_open & ~np.isin(places, self.stored.measured_fit.places)
        if is_test.all() or not is_test.any():
            part = "fitted to" if is_test.any() else "measured on"
            raise InvalidInput(f"All the loans that the model was {part} were erased; train anew.")
        return is_test

    def of_test_rows(self) -> HeldOutScores:
        """A version that stored none gets no fitted baselines."""
        if self.stored:
            return self.stored.test
        test = self.book.take(self.is_test).endings
        assessment = assess_rows(self.served, test)
        if self.was_refitted or not self._has_recorded_auc(test, assessment):
            assessment = self.measured_scorer().assess_columns(test.columns)
        return HeldOutScores(test.places, assessment, {})

    def of_measured_fit(self) -> OutOfFoldScores:
        if self.stored and self.stored.measured_fit:
            return self.stored.measured_fit
        development = self._development
        if not self.was_refitted:
            return self._as_served(self._measured_model, development)
        scores = out_of_fold_scores(self._measured_model, development)
        fitted_to = development.take(~self._measured_model.guarantee_mask_)
        return replace(scores, in_sample=self.measured_scorer().assess_columns(fitted_to.columns))

    def of_refit(self) -> OutOfFoldScores:
        if self.stored and self.stored.refit:
            return self.stored.refit
        if self.stored and self.stored.measured_fit:
            # The refit kept the measured fit's calibration, so that fit's scores are on its scale.
            if self.book.open_loans:  # only those test rows that had ended have scores
                return replace(self.stored.measured_fit, in_sample=None)
            return self.stored.measured_fit.with_test_rows(self.stored.test)
        rows = self.book.rows_to_fit(self.options)
        return self._as_served(self._fit(rows), rows)

    def _as_served(self, repeated: Estimator, rows: TrainingData) -> OutOfFoldScores:
        """The out-of-fold scores of the served model, from a repeat of its fit.

        An earlier release weighed costs and chose pairs otherwise, so the repeat is another table.
        It then tells only how far each row's score moves when the row is left out.
        """
        scores = out_of_fold_scores(repeated, rows)
        if self.root.artefact_format >= FIRST_SAFE_FORMAT or not self.served.scorecard:
            return scores
        fitted_to = rows.take(~repeated.guarantee_mask_)
        served = assess_rows(self.served, fitted_to)
        again = repeated.scorer_.assess_columns(fitted_to.columns)
        return replace(
            scores,
            score=scores.score + served.score - again.score,
            log_odds=scores.log_odds + served.log_odds - again.log_odds,
        )

    def measured_scorer(self) -> Scorer:
        """This repeats the fit. It is not stored, since its support vectors would be applicants."""
        return self._measured_model.scorer_

    def _has_recorded_auc(self, test: TrainingData, assessment: Assessment) -> bool:
        """The same AUC shows that these are the rows which the served model was kept from."""
        recorded = self.root.metrics["auc"]
        if not recorded:
            return False
        auc = roc_auc_score(~test.good, assessment.probability_negative, sample_weight=test.counts)
        return abs(auc - recorded) <= AUC_TOLERANCE

    @cached_property
    def _development(self) -> TrainingData:
        return self.book.take(~self.is_test).rows_to_fit(self.options)

    @cached_property
    def _measured_model(self) -> Estimator:
        return self._fit(self._development)

    def _fit(self, rows: TrainingData) -> Estimator:
        parameters = upgrade_parameters(self.root.parameters)
        chosen = parameters["chosen"] | {"weighting": parameters["costs"]}
        if self.root.artefact_format < FIRST_SAFE_FORMAT:
            chosen["drop_reversed"] = None
            chosen["order"] = {name: [] for name, kind in rows.types.items() if kind == "category"}
        model = estimator(self.options, self.book.loans)
        model.set_params(**{name: chosen[name] for name in chosen.keys() & model.get_params()})
        with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
            return fit(model, rows, lambda _: None)
