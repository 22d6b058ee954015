"""Every command's name and help, in the order in which --help lists them.

They are kept apart from the functions, so that a list of commands loads none of them.
"""

from typing import NamedTuple


class Command(NamedTuple):
    # "module.function", in this package.
    function: str
    help: str


class Group(NamedTuple):
    commands: dict[str, Command]
    help: str


EXPORT = {
    "applications": Command(
        "export.applications", "Write a data set as a file that can be imported again."
    ),
    "decisions": Command(
        "export.decisions", "Write stored decisions, with their inputs, latest review and outcome."
    ),
    "subject": Command(
        "privacy.subject", "Write everything that is held on one application id, as JSON."
    ),
}
DATASETS = {
    "list": Command("datasets.list_datasets", "Show each data set's rows by outcome."),
    "delete": Command("datasets.delete", "Remove a data set on which no version was trained."),
    "withdraw": Command(
        "datasets.withdraw", "Undo a data set's last import, if no version was trained on it."
    ),
    "import-loans": Command(
        "datasets.import_loans",
        "Store a model's loans, ended and open, in a data set for the next training.",
    ),
}
MODELS = {
    "list": Command(
        "models.list_models", "Show every version with its approvals, bad rate, profit and Gini."
    ),
    "activate": Command(
        "changes.activate",
        "Make a version live, and show what that changed. To roll back, activate an earlier one.",
    ),
    "revise": Command(
        "revise.revise",
        "Make a version with the same fitted model. Any policy flag replaces the whole policy.",
    ),
    "changes": Command(
        "changes.changes", "Show what would change if a version took the place of another."
    ),
    "backtest": Command(
        "backtest.backtest",
        "Decide the same applications with two versions, and show who swaps. It stores no "
        "decision.",
    ),
    "challenger": Command(
        "challenger.challenger",
        "Give a version a share of the applications, or compare it with the live one.",
    ),
    "retire": Command("privacy.retire", "Drop a version's artefact for good, and keep its record."),
    "alerts": Command(
        "monitoring.alerts", "Show a model's alerts, and its rates by protected group."
    ),
    "vintages": Command(
        "monitoring.vintages",
        "Show the defaults of each month's loans, those expected by now, and the open book.",
    ),
    "report-outcomes": Command(
        "outcomes.report_outcomes",
        "Store how a file's loans ended, all or none. Open loans change nothing.",
    ),
    "withdraw-outcome": Command(
        "outcomes.withdraw_outcome", "Take back an outcome that was reported by mistake."
    ),
    "cutoffs": Command(
        "reports.cutoffs",
        "Show the approvals, bad rate and profit of each cut-off on the probability of default.",
    ),
    "report": Command("reports.report", "Write a version's validation report, one HTML file."),
    "export": Command(
        "reports.export", "Write a scorecard's table of points, or a program that computes them."
    ),
}
REFERRALS = {
    "list": Command(
        "referrals.list_referrals", "Show those that wait, oldest first, and who has claimed each."
    ),
    "next": Command(
        "referrals.claim_next",
        "Claim the oldest referral that nobody else has, and write it as JSON.",
    ),
    "claim": Command("referrals.claim_referral", "Claim this referral, and write it as JSON."),
    "review": Command(
        "referrals.review",
        "Settle a referral, override a decision, or correct a decline's reasons.",
    ),
}
KEYS = {
    "create": Command(
        "keys.create",
        "Print a new key. Only its hash is stored, and from now on the service needs a key.",
    ),
    "list": Command("keys.list_keys", "Show each key's name, scopes and state."),
    "revoke": Command("keys.revoke", "Stop a key from working, within a second."),
    "bootstrap": Command(
        "keys.bootstrap",
        "If no key was ever made, make one with every scope: CSSVM_BOOTSTRAP_KEY, or a "
        "printed one.",
    ),
}
AUDIT = {
    "verify": Command(
        "database.verify",
        "Check the log and the rows that it covers. Prints the new head, or fails.",
    ),
}
EVENTS = {
    "status": Command(
        "events.status", "Show how many events wait, and why. It exits with 1 if they are late."
    ),
    "skip": Command("events.skip", "Give up on the oldest waiting event, so that the rest go on."),
    "reset": Command(
        "events.reset", "Give up on all waiting events, as when the webhook is no longer used."
    ),
}
COMMANDS: dict[str, Command | Group] = {
    "serve": Command("serve.serve", "Serve the API and the console."),
    "worker": Command(
        "worker.worker",
        "Run trainings, revisions and back-tests, on any machine that reaches the database.",
    ),
    "migrate": Command("database.migrate", "Bring the database's schema up to this release."),
    "backup": Command(
        "database.backup", "Copy an SQLite database to a new file, also while the service runs."
    ),
    "vacuum": Command(
        "database.vacuum",
        "Rewrite an SQLite file, so that nothing erased is left in it. Changes wait meanwhile.",
    ),
    "import": Command(
        "files.import_file", "Store a file's applications in a data set, all or none."
    ),
    "train": Command(
        "train.train",
        "Train a new version and show its figures. By default it is an ensemble of SVMs.",
    ),
    "predict": Command(
        "predict.predict",
        "Decide a file's applications, store the decisions and write them as CSV.",
    ),
    "letter": Command(
        "referrals.letter",
        "Write the notice to a declined applicant (adverse action notice), as printable text.",
    ),
    "jobs": Command(
        "jobs.list_jobs", "List the trainings, revisions and back-tests, with their options."
    ),
    "erase": Command(
        "privacy.erase",
        "Remove people's ids, inputs, reasons and notes everywhere. It is safe to repeat.\n\n"
        "It exits with 1 if nothing is held on one of the ids.",
    ),
    "sample": Command(
        "datasets.sample", "Write a file of synthetic loans, to try the other commands on."
    ),
    "demo": Command(
        "demo.demo", "Train on a synthetic loan book, show a decision, and keep serving."
    ),
    "export": Group(EXPORT, "Write applications, decisions, or all that is held on one id."),
    "datasets": Group(
        DATASETS, "List and delete data sets, withdraw an import, and import a model's loans."
    ),
    "models": Group(
        MODELS, "List, revise, compare and export versions, and choose those that decide."
    ),
    "referrals": Group(REFERRALS, "List, claim and settle referrals, as the holder of CSSVM_KEY."),
    "keys": Group(KEYS, "Make, list and revoke API keys."),
    "audit": Group(AUDIT, "Check the audit log."),
    "events": Group(EVENTS, "Look after the events that wait for the webhook."),
}
