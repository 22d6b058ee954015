"""Two tables of points, compared cell by cell."""

from service.training.table_changes import table_changes

OTHER = {"label": "(other)"}


def knots(*values):
    return [*({"label": str(knot), "knot": knot} for knot in values), OTHER]


def groups(*given):
    return [*({"label": group, "values": list(group)} for group in given), OTHER]


def table(*terms):
    keys = ("features", "cells", "points")
    return {"base_points": 500, "terms": [dict(zip(keys, term, strict=True)) for term in terms]}


def rows(term):
    return [(*cell.labels, cell.before, cell.after) for cell in term.cells]


def test_moved_knots_and_merged_levels_stand_beside_those_that_they_replace():
    before = table(
        (["age"], [knots(1, 2)], [1, 2, 0]),
        (["debt"], [knots(1, 5, 9)], [3, 2, 1, 0]),
        (["use"], [groups("a", "b", "cd")], [1, 2, 3, 0]),
        (["gone"], [knots(1)], [1, 0]),
    )
    after = table(
        (["age"], [knots(1, 2)], [1, 3, 0]),
        (["debt"], [knots(1, 4, 9)], [3, 2.5, 1, 0]),
        (["use"], [groups("dc", "ab")], [3, 1.5, 0]),
        (["new"], [knots(1)], [1, 0]),
    )
    terms = {term.features[0]: term for term in table_changes(before, after).terms}
    assert [(name, term.change) for name, term in terms.items()] == [
        *(("debt", "cells"), ("use", "cells"), ("new", "added"), ("gone", "removed")),
        ("age", "points"),
    ]
    assert rows(terms["debt"])[:4] == [("1", 3, 3), ("4", None, 2.5), ("5", 2, None), ("9", 1, 1)]
    assert rows(terms["use"]) == [
        *(("dc", 3, 3), ("a", 1, None), ("ab", None, 1.5), ("b", 2, None)),
        ("(other)", 0, 0),
    ]


def test_a_pair_is_the_same_whichever_of_its_features_comes_first():
    before = table((["x", "y"], [knots(1), knots(3, 4)], [[1, 2, 3], [4, 5, 6]]))
    after = table((["y", "x"], [knots(3, 4), knots(1)], [[1, 4], [2, 5], [3, 6]]))
    [term] = table_changes(before, after).terms
    assert term.change == "same"
    assert ("4", "1", 2, 2) in rows(term)
