"""What an edit keeps of the earlier table: the knots, groups and directions that it leaves alone.

The earlier table was usually fitted with the test rows, and its knots and directions would flatter
a fit that is measured on them. So only the fit that serves takes them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from cssvm.scorecard import Direction, Monotony
from cssvm.scoring import boolean_levels
from cssvm.tuned import MAX_GROUPS, nameable_levels, natural_levels
from service.core.training_data import TrainingData
from service.models.exports.table import bins_by_feature
from service.models.record import special_values_of
from service.models.safeguards import Record
from service.training.evaluation.baselines import Estimator
from service.training.levels import orders_to_fit
from service.training.schemas import TrainingOptions


@dataclass(frozen=True)
class KeptTable:
    # The first three are named as the scorecard's parameters.
    bins: dict[str, list[Any]] = field(default_factory=dict)
    monotone: dict[str, Direction] = field(default_factory=dict)
    order: dict[str, list[str]] = field(default_factory=dict)
    # Who chose each direction in the earlier version.
    chosen_by: Mapping[str, Any] = field(default_factory=dict)

    def parameters_for(self, model: Estimator) -> dict[str, Any]:
        """What to set on the model. Whatever it was asked for stays."""
        asked = model.get_params()
        kept: dict[str, dict] = {"bins": self.bins, "monotone": self.monotone, "order": self.order}
        return {name: values | (asked[name] or {}) for name, values in kept.items() if values}

    def with_choosers(self, monotony: dict[str, Monotony]) -> dict[str, Monotony]:
        """The fit takes a kept direction for the modeller's, which the record must not say."""
        kept = {
            name: held._replace(chosen_by=self.chosen_by[name])
            for name, held in monotony.items()
            if self.monotone.get(name) == held.direction
        }
        return monotony | kept


NOTHING_KEPT = KeptTable()


def kept_table(
    earlier: Record, options: TrainingOptions, data: TrainingData, bins_from_data: Collection[str]
) -> KeptTable:
    """The modeller has asked that the data choose the bins of the features in `bins_from_data`."""
    if not options.refit:
        return NOTHING_KEPT
    table = earlier["evidence"]["scorecard"]
    bins = bins_by_feature(table)
    names = [name for name in bins if _means_the_same(name, earlier, options, data)]
    orders = {name: order["levels"] for name, order in (earlier.get("orders") or {}).items()}
    names = [
        name
        for name in names
        if data.types[name] == "number"
        or _has_the_same_levels(name, bins[name], orders.get(name, []), options, data)
    ]

    # What either version was asked for is an option still, or was taken back on purpose.
    asked_bins = {*(earlier["options"].get("bins") or ()), *(options.bins or ()), *bins_from_data}
    asked_directions = {name for name, by in earlier["monotone_chosen_by"].items() if by == "user"}
    asked_directions.update(options.monotone or ())
    with_own_term = {term["features"][0] for term in table["terms"] if len(term["features"]) == 1}
    binned = with_own_term - asked_bins
    # Asking for "free" would lift the limit of one turn, so the fit chooses that again.
    held = {name for name, way in earlier["monotone"].items() if way != "free"} - asked_directions
    return KeptTable(
        bins={name: bins[name] for name in names if name in binned and bins[name]},
        monotone={name: earlier["monotone"][name] for name in names if name in held},
        order={name: orders[name] for name in names if name in orders},
        chosen_by=earlier["monotone_chosen_by"],
    )


def _means_the_same(
    name: str, earlier: Record, options: TrainingOptions, data: TrainingData
) -> bool:
    """Knots that were placed while a code counted as an amount, say, are of no use."""
    before = earlier["options"]
    now = options.model_dump(include={"derived", "special_values", "order"})
    types = {feature["name"]: feature["type"] for feature in earlier["features"]}
    behind = data.derived.upstream([name])
    return (
        types[name] == data.types.get(name)
        and (name in (before.get("allow") or ())) == (name in (options.allow or ()))
        and all(_definition(read, before, data) == _definition(read, now, data) for read in behind)
    )


def _definition(name: str, options: Mapping[str, Any], data: TrainingData) -> tuple[Any, ...]:
    """What the options make of a feature's values: its formula, its order and its codes."""
    is_category = "category" in (data.types.get(name), data.derived.types.get(name))
    codes = set() if is_category else set(special_values_of(options, name))
    return (options.get("derived") or {}).get(name), (options.get("order") or {}).get(name), codes


def _has_the_same_levels(
    name: str, groups: list[Any], order: list[str], options: TrainingOptions, data: TrainingData
) -> bool:
    """Whether a category's groups and order still suit the data, and what is now asked of it."""
    levels = set(chain(*groups)) - {None}
    if boolean_levels(levels):
        return set(data.columns[name]) - {None} == levels
    # After an erasure, a level may have become too rare to name.
    if len(groups) > MAX_GROUPS or levels - {*order, *nameable_levels(data, name)}:
        return False
    asked_order = orders_to_fit(options, data).get(name)
    if asked_order is not None:
        return asked_order == order
    # New groups may break an order that nobody asked for, so the fit judges that again.
    return not order or (name not in (options.bins or ()) and natural_levels(data, name) == order)
