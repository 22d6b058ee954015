"""The API's examples. They work in order on an empty database, and beside the demo."""

from typing import Any

from service.data.synthetic import loan_book

DEMO = "demo"
APPLICANT = {
    "amount": 12000,
    "term_months": 36,
    "interest_rate": 0.11,
    "purpose": "car",
    "income": 48000,
    "debt_ratio": 0.24,
    "late_payments": 0,
    "years_employed": 6,
    "owns_home": True,
}
APPLICATION = {
    "application_id": "A-1",
    "features": APPLICANT,
    "costs": {"gain": 2143, "loss": 7800},
}
# The OpenAPI document drops nulls, which would turn a missing income into an absent one.
LOANS = [loan for loan in loan_book(90, seed=1) if loan["features"]["income"]]

UPLOAD_JSON: dict[str, Any] = {
    "synthetic": {
        "summary": "Enough synthetic loans to train on",
        "value": {"applications": LOANS},
    }
}
UPLOAD_CSV: dict[str, Any] = {
    "synthetic": {
        "summary": "Two synthetic loans",
        "value": (
            f"application_id,{','.join(APPLICANT)},outcome,gain,loss\n"
            "synthetic-a,5000,24,0.09,car,39000,0.18,0,4.5,false,good,482,3250\n"
            "synthetic-b,18000,60,0.15,small_business,,0.52,2,0.8,false,bad,7693,11700\n"
        ),
    }
}
TRAIN: dict[str, Any] = {
    "tuned": {
        "summary": "The default: an ensemble of SVMs",
        "value": {"model": DEMO, "dataset": DEMO},
    },
    "formula": {
        "summary": "Fixed parameters and a cost formula",
        "value": {
            "model": DEMO,
            "dataset": DEMO,
            "exclude": ["owns_home"],
            "cost_formula": {
                "gain": "0.55 * amount * interest_rate * term_months / 12",
                "loss": "0.65 * amount",
            },
            "svm": {"kernel": "rbf", "norm": 2, "C": 1.0, "gamma": 0.05},
        },
    },
}
PREDICT: dict[str, Any] = {
    "costs": {
        "summary": "With its own costs",
        "value": {"model": DEMO, "applications": [APPLICATION]},
    },
    "estimated": {
        "summary": "With costs left to the model",
        "value": {"model": DEMO, "applications": [{"features": APPLICANT}]},
    },
}
REVISE: dict[str, Any] = {
    "rule": {
        "summary": "A knock-out rule, and a higher cost of funds",
        "value": {
            "policy": {
                "rules": [{"name": "large", "when": "amount > 30000", "then": "refer"}],
                "adjust": {"gain": "gain - 0.01 * amount"},
            }
        },
    },
}
BACKTEST: dict[str, Any] = {
    "dataset": {"summary": "On a data set", "value": {"versions": [1, 2], "dataset": DEMO}},
}
