import pytest

from tests.service.decisions.offers.support import (
    FORMULA,
    OFFERS,
)


@pytest.fixture
def offering(trained):
    """Its live version, the second, makes offers."""
    labels = {"amount": "Loan amount"}
    trained.train(cost_formula=FORMULA, policy={"offers": OFFERS}, labels=labels, activate=True)
    return trained
