"""Notices about making a version, and about letting it decide."""

MESSAGES = {
    # Blockers.
    "leak.feature": (
        "{subject:feature} alone predicts the outcome almost perfectly, which suggests a leak. "
        "Exclude it unless it is known when the applicant applies."
    ),
    "leak.partial": (
        "Some values of {subject:feature} occur in {share:.0%} of the bad loans and in next to no "
        "good one, which suggests a leak. Exclude it unless it is known on applying."
    ),
    "leak.cost": (
        "The {subject} alone predicts the outcome with an AUC of {auc:.2f}, which suggests a leak. "
        "If it is realised money, the savings are overstated; send it as `misclassification`."
    ),
    "no_signal": (
        "The AUC on the test rows is {auc:.3f}, so the model is hardly better than chance. Train "
        "on more applications, or with more telling features."
    ),
    "open_loans.young": (
        "The book is too young to show a loan's lifetime risk. Only a tenth of its loans have been "
        "watched for {horizon} months, and {share:.0%} of those were still open then. To predict "
        "the defaults within so many months, give {@horizon_months}. Otherwise add older loans. "
        "Applications that never became loans need the outcome `not_taken_up`."
    ),
    "open_loans.marked_good": (
        "{count:,} of the {among:,} loans are marked good, but have no end date and are younger "
        "than most loans are when they default. So the risk is understated. Leave the outcome of a "
        "running loan empty, and give a repaid one its `outcome_at`."
    ),
    "open_loans.left_out": (
        "{count:,} of the {among:,} loans are open, and were left out. Defaults end sooner than "
        "repayments, so the rest overstate the risk. Import each loan's start as `applied_at`, and "
        "its end as `outcome_at`. If these applications never became loans, give them the outcome "
        "`not_taken_up`."
    ),
    "open_loans.not_imported": (
        "{count:,} of the {among:,} loans are open, and were not imported. Defaults end sooner "
        "than repayments, so the rest overstate the risk. Import the model's loans with their open "
        "ones, by a key that has the scope review or audit too."
    ),
    "selected_sample": (
        "{share:.0%} of the loans are this model's own approvals, and it declined {declined:.0%} "
        "of its applicants. The new version has seen few like those, and may approve them at a "
        "loss. Keep the original history in the data set, and import the model's loans into that."
    ),
    "drops_safeguard": ("The live version, {live}, has {lost:notice}, and this one does not."),
    "needs_new_input": (
        "This version requires {subject:feature}, which callers of the live version, {live}, need "
        "not send. Applications without it would be refused."
    ),
    # What one version has and another lacks. These are parts of other notices.
    "safeguard.rule": "the rule {subject!r}",
    "safeguard.changed_rule": "the new form of the rule {subject!r}",
    "safeguard.limit": "a limit on {subject:option}",
    "safeguard.guarantee": "a guarantee",
    "safeguard.protection": "the protection of {subject:feature}",
    "safeguard.exclusion": "the exclusion of {subject:feature}",
    "safeguard.option": "{subject:option}",
    "safeguard.feature_option": "{option:option} for {subject:feature}",
    "drops_option.training": (
        "Version {version} was live with {lost:notice}, which this training left out."
    ),
    "drops_option.revision": "Version {version} has {lost:notice}, which this revision left out.",
    "drops_option.recalibration": (
        "Version {version} is recalibrated, and this version is not. Its probabilities have the "
        "level of its training data. Recalibrate it if that level is out of date."
    ),
    "challenge_ended": (
        "The challenge of version {challenger} was ended, because it lacks {lost:notice}. Version "
        "{live} now decides every application."
    ),
    "challenge_replaced": (
        "This ended challenge {number}, of version {version}. Its comparison is kept, and later "
        "outcomes still count in it."
    ),
    "other_challenge": (
        "Nothing was changed, because challenge {number}, of version {version}, is running now. "
        "Somebody may have started it meanwhile."
    ),
    "other_challenge.none": "Nothing was changed, because challenge {number} is not running.",
    # Features.
    "protected_by_name": (
        "{subject:feature} looks like a protected characteristic, so the model does not see it, "
        "and is tested for fairness by it. If it is something else, name it with the option "
        "{@allow}."
    ),
    "looks_protected": (
        "{subject:feature} looks like a protected characteristic, and decisions may depend on it. "
        "To keep it out of the model and test for unfair treatment, use the option {@protected}."
    ),
    "rule_reads_protected": (
        "The rule {subject!r} reads {feature:feature}, which is protected. Check that the law "
        "allows it."
    ),
    "reversed_effect": (
        "Applicants default {alone} often where {subject:feature} {rises}, but beside the other "
        "features it would count the other way. So it has no effect. To let the model use it as it "
        "finds it, name it with the option {@allow}."
    ),
    "held_direction": (
        "Applicants default {alone} often where {subject:feature} {rises}, so it is held "
        "{direction}. Beside the other features it mostly points the other way, so it has few "
        "points. If you know better, set it in {@monotone}."
    ),
    "against_evidence.monotone": (
        "Applicants default {alone} often where {subject:feature} {rises}, but {@monotone} holds "
        "it {direction}. Check that direction."
    ),
    "against_evidence": (
        "Applicants default {alone} often where {subject:feature} {rises}, but the model then "
        "finds default {opposite} likely. Related features may explain that. To forbid it, give "
        "the feature a direction in {@monotone}, which trains a scorecard."
    ),
    "free_direction": (
        "{subject:feature} has no direction, because its effect clearly turns, as in a U. Its "
        "reason uses no text of yours. To hold it all the same, set it in {@monotone}."
    ),
    "no_order": (
        "{subject:feature} is no number or boolean, and its levels have no natural order; list "
        "them from low to high in {@order}"
    ),
    "outside_order": (
        "Some levels of {subject:feature} are outside its order, so no direction holds for them: "
        "{levels}. To give them a place, list them in {@order}."
    ),
    "order_given_up": (
        "{subject:feature} has lost its natural order and its direction. In {@bins}, {cause}."
    ),
    "knot_outside_range": (
        "The knot {knot:.12g} of {subject:feature} lies far outside its values, which run from "
        "about {low:.12g} to {high:.12g}. Check its unit."
    ),
    "no_points": (
        "{subject:feature} has no points, because the fit found no effect that its direction and "
        "its bins allow."
    ),
    "unused_special_value": (
        "No row has the special value {code} in {subject:feature}. If it was imported as missing, "
        "import the file into a new data set without that option."
    ),
    "unused_special_value.anywhere": (
        "No row has the special value {code} in any number. If it was imported as missing, import "
        "the file into a new data set without that option."
    ),
    # Fairness.
    "too_few_groups": (
        "The test rows have under two groups of {subject:feature}, so fairness could not be tested."
    ),
    "adverse_impact": (
        "One group of {subject:feature} has an adverse impact ratio of {ratio:.2f} (95% interval "
        "{low:.2f} to {high:.2f}), which is below four fifths."
    ),
    "adverse_impact.unsure": (
        "One group of {subject:feature} has an adverse impact ratio of {ratio:.2f} (95% interval "
        "{low:.2f} to {high:.2f}), which is below four fifths. With so few rows, that may be "
        "chance."
    ),
    "proxy": (
        "{subject:feature} stands in for {protected:feature}, with a strength of {strength:.2f}. "
        "The model can tell the groups apart through it."
    ),
    # The data and the fit.
    "extreme_stake": (
        "Row {row} of the data set has a {subject} far above nearly all others. "
        "The fit takes such a stake at its estimate, and the metrics count it in full. Rows like "
        "it: {count:,}. If they are mistakes, correct them."
    ),
    "not_converged": "The solver did not converge. Lower {@svm.C}, or raise {@svm.max_iter}.",
    "score_unused": (
        "In cross-validation the score did not predict outcomes, so the probabilities do not use "
        "it. Train on more applications, or with other features."
    ),
    "near_twins": (
        "The part 'narrow' has a share of {share:g}, so decisions lean on the outcomes of very "
        "similar past applicants. Its reasons may then run against common sense, and rows that it "
        "was trained on flatter it. To do without it, give {@svm.shares} or train a scorecard."
    ),
    "erased_loans": (
        "{count:,} of the training's loans have been erased since. The fit is as it was, and any "
        "new metrics and limits rest on the others."
    ),
    # The test rows.
    "copied_test_rows": (
        "{share:.0%} of the test rows equal a training row in features, outcome and cost. If they "
        "are duplicates, the metrics are too good."
    ),
    "copied_test_rows.guarantee": (
        "{share:.0%} of the test rows equal a training row in features, outcome and cost. If they "
        "are duplicates, the guarantee is void and the metrics are too good."
    ),
    "outcomes_stop": (
        "The loans that had started by {last_start} have almost no outcomes after {day}, although "
        "many were due. So they count as watched only up to that day. To use their later "
        "months, bring their outcomes up to date."
    ),
    "immature_months": (
        "{count:,} of the {among:,} loans were left out: the open ones, and all of the months in "
        "which over a tenth are still open. To use them, import the day on which each loan ended "
        "as `outcome_at`."
    ),
    "immature_months.not_imported": (
        "{count:,} loans were left out, since {lacking:,} open loans of the same months were not "
        "imported. To use them, import the model's loans with their open ones, by a key that has "
        "the scope review or audit too."
    ),
    "random_split": "The dates set no latest part apart, so the test rows are a random fifth.",
    "undated_rows": "{count:,} applications have no date, and were taken for the oldest.",
    "grade_underestimated": (
        "Of the {rows:,} test rows in the risk grade {subject!r}, {observed:.1%} defaulted, "
        "against {predicted:.1%} predicted. That is beyond chance, so the grade is riskier than "
        "its probabilities say."
    ),
    "few_test_rows": "The metrics rest on only {good:,} good and {bad:,} bad applications.",
    "drift": (
        "The data shows drift: the bad rate is {latest:.1%} from {since} on, against "
        "{earlier:.1%} before, and a fit to the earlier rows predicted {predicted:.1%}. "
        "Probabilities and expected costs may be as far off for new applicants."
    ),
    "measured_on_approvals": (
        "The test rows are mostly this model's own approvals, since the data set has too few other "
        "loans. It declined {declined:.0%} of its applicants, so the figures and any limits "
        "describe a safer group than applies. Keep the original history in the data set."
    ),
    "served_differs": (
        "The model that serves differs much from the fit that was measured. Refitted with the test "
        "rows, it approves {served_approval_rate:.1%} of them, against "
        "{measured_approval_rate:.1%}. Its mean probability of default is "
        "{served_probability:.1%}, against {measured_probability:.1%}, and it decides "
        "{swapped:.1%} of them otherwise. The bad rate and the profit describe the measured fit "
        "only. To serve that fit, train again with the option {@refit} turned off."
    ),
    "expected_costs_missed.all": (
        "Expected costs did not hold on the test rows: the decisions were to cost {expected:money} "
        "and cost {realised:money}, which is over {errors} standard errors away."
    ),
    "expected_costs_missed.largest_tenth": (
        "Expected costs did not hold on the largest tenth of the test rows: the decisions were to "
        "cost {expected:money} and cost {realised:money}, which is over {errors} standard errors "
        "away."
    ),
    "no_savings": "On the test rows, one decision for everybody did as well or better.",
    "no_savings.limits": (
        "Without limits, on the test rows, one decision for everybody did as well or better."
    ),
    "baseline_wins": "A baseline wins. {verdict}",
    # Limits and referral.
    "limit_missed": (
        "The limit on {subject:option} did not hold on the test rows: it is {limit:.1%}, and they "
        "gave {rate:.1%} (95% interval {low:.1%} to {high:.1%})."
    ),
    "limit_missed.served": (
        "The model that serves approves only about {rate:.1%} of applicants like the test rows, "
        "and the limit on {subject:option} is {limit:.1%}. That limit was placed on all the loans."
    ),
    "limit_too_tight": (
        "The limit on {subject:option} allows fewer than {errors} errors in {rows:,} applications, "
        "too few to place it well. New applicants may exceed it by far."
    ),
    "forced_approvals": (
        "To meet {@policy.limits.approval_rate}, {rows:,} of the {among:,} test rows were approved "
        "at an expected loss, of {expected_loss:,.0f} in all."
    ),
    "safe_turned_away": (
        "The surcharge acts as a minimum loan size. It turned away {rows:,} test rows, and "
        "{safer:,} of them are safer than the median approved one. Those turned away would earn "
        "{mean_gain:,.0f} on average, and those approved {mean_gain_approved:,.0f}. To decline by "
        "risk, set {@policy.limits.method} to cutoff."
    ),
    "none_approved": "None of the test rows was approved.",
    "many_referred": "{share:.0%} of the test rows were referred.",
    "none_referred": (
        "At a fee of {fee:g} and an accuracy of {accuracy:g}, referring was the cheapest action "
        "for none of the test rows."
    ),
    "none_referred.no_accuracy": (
        "Without {@accuracy} a review counts as a coin toss, so none is ever chosen."
    ),
    # Rules and adjustments.
    "rule_catches_most": "The rule {subject!r} caught {share:.0%} of the test rows.",
    "rule_often_unknown": (
        "The rule {subject!r} could not be applied to {share:.0%} of the test rows, as for a "
        "missing value or a division by zero. Its {@if_unknown} is {if_unknown}."
    ),
    "rule_input_optional": (
        "The rule {subject!r} reads {feature:feature}, which is no input of the model. Callers "
        "must still send it, or the rule cannot be checked and bars approval."
    ),
    "rule_not_measured": (
        "The rule {subject!r} reads {feature:feature}, which has no value in the data. So it could "
        "not be measured."
    ),
    "rule_never_true.special": (
        "The rule {subject!r} compares {feature:feature} with its special value {constant}, which "
        "is always false. Write special({feature}, {constant})."
    ),
    "rule_never_true.unseen": (
        "The rule {subject!r} compares {feature:feature} with {constant:quoted}, which training "
        "never saw."
    ),
    "rule_never_true.fraction": (
        "The rule {subject!r} compares {feature:feature} with {constant:number}, but its values "
        "look like fractions. If that is a percentage, write {fraction:number}."
    ),
    "rule_misses_spelling": (
        "The rule {subject!r} does not match {feature:feature} written as {value:quoted}, "
        "because training has that as a category of its own. If it means the same, list it too."
    ),
    "adjust_fails": (
        "{subject:option} fails for {count:,} rows, and /predict will refuse such applications. In "
        "row {row}, {cause}. To allow for a missing value, write `a if missing(x) else b`."
    ),
    "offer_never_made": (
        "The offer {formula:quoted} for {subject:feature} would be made to no training row. An "
        "offered value must differ from the applicant's own, and lie within the training range."
    ),
    "offer_leaves_stale": (
        "In the data, {subject:feature} moves together with {features:feature}. An offer changes "
        "only the first, so it may be scored and priced on a stale value. If a feature follows "
        "from the loan's terms, exclude it and compute it with {@derived}."
    ),
    "offer_mispriced": (
        "The cost formula reads {features:feature}, which follows {subject:feature} almost "
        "exactly. An offer changes only the second, so its gain or loss would be wrong. Exclude "
        "the first, compute it with {@derived}, and use that in the formula."
    ),
    "adjust_drastic": (
        "{@policy.adjust} takes nearly all of the {subject} from {share:.0%} of the rows."
    ),
    # Back-tests.
    "in_training": (
        "{count:,} of the {rows:,} rows were in the training of version {version}. It does better "
        "on those than it will on new applicants."
    ),
    "only_granted": (
        "Declined applicants have no outcome. Profit and bad rates are of granted loans only, so "
        "they say nothing of applicants whom the lender declined."
    ),
    "many_still_open.young": (
        "{count:,} of the {loans:,} loans are still open, and too few of them, or of those that "
        "swap, are old enough to show how they end. Defaults end sooner than repayments, so no "
        "bad rate or profit is given from the ended loans. Compare the expected profits and the "
        "shares that have defaulted so far, or test older loans."
    ),
    "many_still_open.undated": (
        "{count:,} of the {loans:,} loans are still open. Defaults end sooner than repayments, so "
        "no bad rate or profit is given from the ended loans. Compare the expected profits and "
        "the shares that have defaulted so far, or give the loans their applied_at and outcome_at."
    ),
    "many_still_open.realised": (
        "Over a tenth of the loans have passed the horizon and are still open. The others are not "
        "typical, so no realised profit is given."
    ),
    "many_still_open.not_imported": (
        "Bad rates and profits by outcomes leave out {count:,} loans, since the import of their "
        "months left out many open ones."
    ),
    "endings_weighted": (
        "{count:,} of the {loans:,} loans are still open. In bad rates and profits, the endings "
        "seen are weighted to stand for them too. A group with too few old loans has no such "
        "figures."
    ),
    "mature_months_only": (
        "Bad rates and profits by outcomes count {count:,} of the {loans:,} loans: those of the "
        "months in which nine tenths have ended. With outcome_at, they could count all."
    ),
    "measured_at_horizon": (
        "Bad means a default within {horizon} months. A later one counts only in realised profits "
        "and in the share that has defaulted so far."
    ),
    "measured_over_whole_lives": (
        "Bad rates and profits by outcomes count a default at any age. A version here predicts "
        "only those within {horizon} months, so its expected profit is no forecast of them."
    ),
    "swapped_in_unknown": (
        "{count:,} applications that only version {version} approves have no outcome. Only the "
        "expected profit counts them."
    ),
    "referral_price": (
        "A referral by version {version} costs a fee of {fee:g}. If it has no review, it counts "
        "as decided by a reviewer who is right {accuracy:.0%} of the time."
    ),
    "reviews_used": "Applications whose money follows their stored review: {count:,}.",
    "rule_unknown.backtest": (
        "For {count:,} applications, a rule of version {version} could not be applied. The first "
        "was {subject!r}: {cause}."
    ),
    "costs_differ": (
        "The versions give some applications different gains or losses, by formula or by estimate. "
        "Each one's profits are at its own. The change in profit takes the second's for both, so "
        "that it comes from the decisions alone."
    ),
    "ids_count_once": "An application id that was decided several times counts once.",
    "applications_skipped": "Applications left out: {count:,}. {first:notice}",
    "applications_skipped.all": "No application could be decided by both versions. {first:notice}",
    "application_refused": "Version {version} refuses {application_id}: {cause}.",
    "application_refused.withheld": (
        "A version refuses some applications. A key that may read them is told which, and why."
    ),
    "sums_withheld": (
        "Some sums of money are withheld, since they or their differences would tell of fewer than "
        "five applications. A key with the scope audit sees them, unless somebody was erased since."
    ),
}
