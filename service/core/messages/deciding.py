"""Notices about a decision, and about what becomes of it."""

MESSAGES = {
    # An application's values.
    "unknown_category": (
        "{subject:feature} is {value:quoted}, a category that this version does not know."
    ),
    "outside_range": (
        "{subject:feature} is {value:number}, outside its training range, {low:number} to "
        "{high:number}."
    ),
    "unseen_missing": "{subject:feature} is missing, which it never was in training.",
    "unseen_special_value": (
        "{subject:feature} is {value:number}, a special value that no row had in training."
    ),
    "required": "is required; send null if it is unknown",
    "required.column": "is required; add the column, empty if need be",
    "unknown_feature": "is not a feature of this version; check its spelling",
    "unknown_feature.derived": "is derived: this version computes it, so leave it out",
    "unknown_feature.column": (
        "is not a feature of this version; check its spelling, or name it with the option {@ignore}"
    ),
    "offers_need_input": (
        "No offer was found. They are computed from {subject:quoted}, which has no usable value."
    ),
    # Its costs.
    "rough_costs": "{subject:feature} was not sent, so the estimated costs are rougher.",
    "no_stake": "The gain and the loss are both 0, so the costs cannot tell the actions apart.",
    "cost_not_used": "{subject:feature} was not used as the {part}; send that under `costs`.",
    "other_costs.stated": (
        "These costs are estimated, but the limits were set with each gain and loss known, so the "
        "limits may not hold for such applications."
    ),
    "other_costs.estimated": (
        "These costs were sent, but the limits were set with estimated ones, so the limits may not "
        "hold for such applications."
    ),
    "other_costs.size": (
        "These costs are far outside the range that the limits were set with, so the limits may "
        "not hold for such applications."
    ),
    # A condition without a result, by what the rule then does.
    "rule_unknown.pass": "The rule {subject!r} was not applied: {cause}.",
    "rule_unknown.refer": (
        "The rule {subject!r} could not be checked, so it bars approval: {cause}."
    ),
    "rule_unknown.fire": "The rule {subject!r} could not be checked, so it applies: {cause}.",
    # Afterwards.
    "review_replaced": "It replaces the review by {reviewer!r}: {decision}.",
    "not_sealed": "The decisions are stored, but not yet sealed; run `cssvm audit verify`.",
    "bad_loan_with_profit": "{count:,} of the bad loans made a profit; a loss is negative.",
    "profit_without_loan": "must be left out for not_taken_up, since there was no loan",
    "outcome_date.future": "{value:quoted} is in the future; give the day on which the loan ended",
    "outcome_date.early": (
        "{value:quoted} is before the loan's start. A loan starts at its applied_at, or else at "
        "its decision. To load past loans, decide them again with their applied_at, and then "
        "report their outcomes"
    ),
    "outcome_date.before_start": "{value:quoted} is before the loan's applied_at, {start}",
    "outcome_date.before_decision": (
        "{value:quoted} is before the loan's decision, on {start}. A loan starts then, unless its "
        "application had an earlier applied_at. To load past loans, decide them again with their "
        "applied_at, and then report their outcomes"
    ),
    "unmatched_loans": (
        "The model {subject!r} has no approval for {count:,} of the file's {ended:,} ended loans. "
        "Check the model's name and the column of ids. If the file also holds other loans, leave "
        "them out with {@skip_unmatched}."
    ),
    "loans_skipped": "Skipped {count:,} that {subject!r} has no record of. Rows: {rows}.",
    "loans_skipped.not_approved": (
        "Skipped {count:,} that {subject!r} declined or referred. If a person granted them, record "
        "those reviews and send the file again. Rows: {rows}."
    ),
    "loans_skipped.no_approval": (
        "Skipped {count:,} for which {subject!r} has no approval on record. If a person granted "
        "any that it declined or referred, record those reviews and send the file again. "
        "Rows: {rows}."
    ),
    "outcome_kept": (
        "The file shows {count:,} as open for which an outcome was reported earlier. That outcome "
        "still counts, until you withdraw it. Rows: {rows}."
    ),
    "nothing_held": "Nothing is held on {application_id:quoted}.",
    "nothing_held.many": "Nothing is held on {application_id:quoted} and more.",
    "nothing_held.other_case": "Did you mean {held:quoted} for {application_id:quoted}?",
    "protected_left_out": (
        "This key may not read decisions, so protected features were left out: {names:feature}."
    ),
    "protected_left_out.like": (
        "Version {version} protects {subject:feature}, which this data set lacks. Imported "
        "outcomes have it only if the key has the scope review or audit too. Import them with such "
        "a key, or train without {@like}."
    ),
    "not_rewritten": (
        "Rewriting a file of this size would stop decisions, so scraps of erased rows may be left "
        "in it. Run `cssvm vacuum` at a quiet hour."
    ),
    "erased": "A message here named an application that has since been erased.",
}
