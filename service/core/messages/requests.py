"""Why a request is refused. An error that names no option may be bare text instead."""

MESSAGES = {
    "invalid_fields": "Correct this: {first:fault}.",
    "invalid_fields.several": "Correct this and {more} more: {first:fault}.",
    # Training and revising.
    "no_costs": "No application has costs; store some, or train with a {@cost_formula}.",
    "no_costs.row": "there are no costs; store some, or train with a {@cost_formula}",
    "in_application": "{problem:notice} (application {application_id:quoted})",
    "conflicting_options.kernel": "{subject:option} needs the kernel {needed}, not {given}",
    "conflicting_options.not_for": "{subject:option} does not apply to {kind}; leave it out",
    "conflicting_options.sign": (
        "with tempered costs the score's sign does not follow the money; leave {@svm.costs} out, "
        "or use the rule expected_cost"
    ),
    "conflicting_options.offers": (
        "needs {@cost_formula}, which gives each offer its own gain and loss"
    ),
    "conflicting_options.no_limit": "give a limit, such as {@policy.limits.bad_rate}",
    "conflicting_options.limits": "give {@error_among_decided} alone, with no other limit",
    "conflicting_options.confidence": (
        "{@policy.limits.bad_rate} and {@policy.limits.approval_rate} cannot be guaranteed; leave "
        "out {@confidence}"
    ),
    "conflicting_options.weights": (
        "A guarantee needs the same weight for all the rows that a limit counts. Leave out "
        "{@weight_feature}, or the confidence."
    ),
    "conflicting_options.allow": "{subject:feature} is in both {@protected} and {@allow}",
    "conflicting_options.dataset": (
        "is only for testing a guarantee; give {@policy.limits} a confidence"
    ),
    "conflicting_options.recalibrate": (
        "give exactly one of {@recalibrate.dataset}, {@recalibrate.outcomes} and "
        "{@recalibrate.bad_rate}"
    ),
    "conflicting_options.erasure": "give either {@application_ids} or before",
    "monotone_through_derived.turns": (
        "cannot hold {subject:quoted}, since the derived feature {derived:quoted} both rises and "
        "falls with it. Exclude {derived:quoted}, or give no direction"
    ),
    "monotone_through_derived.conflict": (
        "can hold {subject:quoted} only if the derived feature {derived:quoted} is {needed}, which "
        "another direction rules out. Exclude {derived:quoted}, or leave out one direction"
    ),
    "reads_protected": "{option:option} reads {subject:quoted}, which is protected",
    "reads_protected.by_name": (
        "reads {subject:quoted}, which looks like a protected characteristic. If it is something "
        "else, name it with the option {@allow} when you train"
    ),
    "names_applicant": (
        "names the application {application_id:quoted}, and no erasure could take that out of a "
        "version; reword it"
    ),
    "nothing_to_revise": (
        "Give a policy, a {@cost_formula}, labels or {@reason_codes} to change, or recalibrate."
    ),
    "nothing_to_revise.same": (
        "This is the same as version {version}. Change something, or use version {version} itself."
    ),
    "cannot_recalibrate.guarantee": (
        "is also {@recalibrate.dataset}. A guarantee cannot use the loans that set the level"
    ),
    "cannot_recalibrate.svm_sign": (
        "The rule svm_sign decides by the score, so it would ignore a recalibration. "
        "Give a policy whose {@policy.rule} is expected_cost."
    ),
    "cannot_recalibrate.too_few": (
        "A recalibration needs at least {needed} loans that defaulted, and as many that did not. "
        "Of the {loans:,} loans that it may use, {defaults:,} defaulted. Wait for more outcomes, "
        "or set the level with {@recalibrate.bad_rate}."
    ),
    "cannot_recalibrate.open": (
        "{count:,} of the {among:,} loans are open. Defaults end sooner than repayments, so the "
        "others would overstate the risk. Use older loans, or give the loans their applied_at and "
        "outcome_at, and train on loans that have both. Or set the level with "
        "{@recalibrate.bad_rate}."
    ),
    "cannot_recalibrate.undated": (
        "This version predicts defaults within {horizon} months, but {count:,} defaults lack the "
        "dates that show whether they came by then. Counting later ones would overstate the risk. "
        "Give the loans their applied_at and outcome_at, or set the level with "
        "{@recalibrate.bad_rate}."
    ),
    "cannot_recalibrate.too_early": (
        "{defaults:,} loans have defaulted so early that no bad rate explains it. Check their "
        "dates, or set the level with {@recalibrate.bad_rate}."
    ),
    "left_out_of_level.in_training": "It leaves out {count:,} loans that the training had.",
    "left_out_of_level.unreadable": (
        "It leaves out {count:,} loans that were erased, or whose inputs this version cannot read."
    ),
    "left_out_of_level.open": (
        "It leaves out {count:,} loans that are open, have no start, or are of immature months."
    ),
    "left_out_of_level.before_change": (
        "It leaves out {count:,} loans from before the level last changed."
    ),
    "limits_unreachable": (
        "With this data, {@policy.limits} could be {verb} only by referring everyone, or nearly. "
        "Loosen the limits, or train on {more} applications or on more telling features."
    ),
    "limits_unreachable.bad_rate": (
        "With this data, even the safest applicants break the limit on {@policy.limits.bad_rate}. "
        "The lowest that can hold is {lowest:.1%}."
    ),
    "limits_unreachable.approval_rate": (
        "With this data, {@policy.limits.approval_rate} conflicts with the rest of the policy, "
        "which lets about {reachable:.1%} be approved."
    ),
    "limits_unreachable.needs": (
        "To approve as many as asked, raise {subject:option} to {rate:.1%}."
    ),
    "limits_unreachable.without": "To approve as many as asked, leave out {subject:option}.",
    "limits_unreachable.barred": "The rules decline or refer too many, whatever the other limits.",
    "limits_unreachable.with_rules": "The rules' declines count as errors too.",
    "limits_unreachable.by_rules": (
        "The rules alone decline {declined:,} of {good:,} good applicants ({share:.1%}), which "
        "breaks the limit on {@good_declined}. Loosen the limit or the rules, or let a rule refer."
    ),
    "too_few_for_guarantee": (
        "Guaranteeing {subject:option} {limit:g} with confidence {confidence:g} needs {needed:,} "
        "{kind} applications set aside for it. Others must fit and measure the model, so that "
        "takes about {in_all:,} in all, and there are {found:,}. Import more, or loosen the limit "
        "or the confidence."
    ),
    "too_few_for_guarantee.own_approvals": (
        "The model's own approvals do not count, since they are safer than its applicants."
    ),
    "too_few_for_guarantee.later_watched": (
        "Where loans are open, only those count that are {horizon} months old, which is the "
        "version's horizon. A version that is trained with a shorter one can count younger loans."
    ),
    "too_few_for_guarantee.watched": (
        "A guarantee counts only the loans that have been watched to the horizon. A shorter "
        "{@horizon_months} gives more of them."
    ),
    "needs_dates.horizon": (
        "{@horizon_months} needs the age at which loans ended, and no loan has both `applied_at` "
        "and `outcome_at`. Import those dates, or leave the option out."
    ),
    "needs_dates.as_of": (
        "{@as_of} needs the loans' dates, and no loan has `applied_at`. Import the dates, or leave "
        "the option out."
    ),
    "horizon_too_long": (
        "Only {count:,} loans have been watched for {horizon} months, which cannot show how many "
        "default by then. A tenth have been watched for {longest} months. Give a shorter "
        "{@horizon_months}, or import older loans."
    ),
    "too_few_for_guarantee.later": (
        "Guaranteeing {subject:option} {limit:g} with confidence {confidence:g} needs {needed:,} "
        "{kind} that neither the fit nor an earlier guarantee has used. {dataset!r} has "
        "{found:,}. Import later loans, or loosen the limit."
    ),
    # Versions.
    "no_live_version": (
        "{subject!r} has no active version; activate one, or name a version that has no blockers."
    ),
    "no_live_version.governed": "{subject!r} has no active version; activate one.",
    "version_blocked": (
        "Version {version} is blocked by {codes}. Train or revise it again, or else give each code "
        "under {@accept}."
    ),
    "version_blocked.named": (
        "Version {version} is blocked by {codes}, so it may only decide a dry run."
    ),
    "version_retired": (
        "Version {version} of {subject!r} was retired, so it can no longer decide or replay. Only "
        "its record is kept."
    ),
    "warnings_not_accepted": (
        "Version {version} has warnings; read them, and then accept them with {@accept_warnings}."
    ),
    # Records.
    "no_such_job": "There is no job {subject!r}; see {@GET /jobs}.",
    "no_such_decision": (
        "There is no decision {subject!r}; search {@GET /decisions} by {@application_id}."
    ),
    "reasons_needed": "must be given for a decline, since the applicant must be told why",
    "reasons_needed.for_letter": (
        "Its reasons only say why it was referred, so it has no notice to the applicant yet. "
        "Decline it again with {@reasons}."
    ),
    "reply_erased": (
        "This request was answered before, and an applicant in it has since been erased. Nothing "
        "is stored again. Look any others up in {@GET /decisions}."
    ),
    "still_retained": (
        "{what} from after {start}, and CSSVM_RETAIN_MONTHS keeps those for {months} months. "
        "Nothing was removed. If the law allows it, use {@override_retention}."
    ),
}
