import numpy as np
import pytest

from cssvm import bayes_decision, example_costs, expected_costs, reduce_costs


def test_a_fifth_chance_of_losing_ten_times_the_gain_is_declined():
    costs = [[-100, 1000, 0, 0]]
    np.testing.assert_allclose(expected_costs([0.8], costs), [[0, 120]])
    assert bayes_decision([0.8], costs).tolist() == [False]


@pytest.mark.parametrize(("gain", "loss"), [(100, 900), (0.1, 0.7), (1, 2), (0, 0)])
def test_a_tie_is_positive(gain, loss):
    probability = loss / (gain + loss) if loss else 0.3
    assert bayes_decision([probability], [[-gain, loss, 0, 0]]).tolist() == [True]


def test_four_costs_and_their_reduction_follow_the_closed_form_rule():
    rng = np.random.default_rng(0)
    p = rng.random(500)
    gain, loss = rng.exponential(100, (2, 500))
    right_positive, right_negative = rng.normal(0, 100, (2, 500))
    four = np.column_stack(
        [right_positive, right_negative + loss, right_positive + gain, right_negative]
    )
    np.testing.assert_allclose(reduce_costs(four), np.column_stack([gain, loss]))
    for costs in (four, reduce_costs(four)):
        np.testing.assert_array_equal(bayes_decision(p, costs), p * gain >= (1 - p) * loss)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reduce_costs([[0, 1, 1, 0], [5, 1, 0, 0]]), "row 1 make a wrong answer cheaper"),
        (lambda: reduce_costs([[1, np.nan]]), "row 0 are not finite"),
        (lambda: reduce_costs([[1, 2, 3]]), "two or four columns"),
        (lambda: expected_costs([0.5, 1.2], [[1, 1]]), "1.2 at row 1"),
        (lambda: expected_costs([[0.5, 0.5]], [[1, 1]]), "one probability"),
        (lambda: example_costs([1, -1], [[1, 2], [3, 4]]), "y == positive_label"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
