"""A new step of the engine holds for new versions, and leaves stored ones alone."""

import numpy as np
import pytest

from cssvm.limits import NEGATIVE, POSITIVE, REFER
from service.core.errors import Unavailable
from service.decisions.engine import decide
from service.decisions.inputs import read_inputs
from service.decisions.reasons import given_reason
from service.decisions.restrictions import RESTRICTING_STEPS, Restriction
from service.decisions.rule_reasons import Grounds
from service.models.manifest import pack, unpack
from service.models.registry import Registry
from service.training.evaluation.actions import under_policy
from tests.service.decisions.test_rules import CHEAP, DEAR
from tests.service.support import applicant, book, training_data_of

REASON = given_reason("policy", None, "Every loan is reviewed.", "review_all")


def refer_all(rows):
    return Restriction(np.full(len(rows.cases), REFER), lambda row: Grounds([REASON]))


def test_a_step_is_applied_named_and_explained_but_only_for_later_versions(live, database):
    stored = Registry(database).load("default", 1)
    sent = [applicant(CHEAP), applicant(DEAR), applicant(CHEAP, amount=5_000_000)]
    inputs = read_inputs(stored, sent).inputs
    before = decide(stored, inputs, "reasons")
    assert before.actions.tolist() == [POSITIVE, NEGATIVE, REFER]

    with pytest.MonkeyPatch.context() as later_release:
        later_release.setitem(RESTRICTING_STEPS, "review_all", refer_all)
        assert decide(stored, inputs).actions.tolist() == before.actions.tolist()
        new = unpack(pack(under_policy(stored, training_data_of(book()))))
        after = decide(new, inputs, "reasons")
    assert after.actions.tolist() == [REFER, NEGATIVE, REFER]
    assert after.decided_by == ["review_all", "expected_cost", "out_of_range"]
    assert after.reasons == {0: [REASON], 1: before.reasons[1], 2: [*before.reasons[2], REASON]}

    with pytest.raises(Unavailable, match="upgrade cssvm"):
        decide(new, inputs)
