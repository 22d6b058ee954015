import csv
import io
import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from service.cli import app, output
from service.cli.commands import COMMANDS
from service.cli.jobs import wait_for
from service.data.reading.options import UploadOptions
from service.data.upload import UploadRequest, process_upload
from service.decisions.files import FileDecider
from service.platform.db import tables
from service.training.job import REVISION
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision
from tests.service.support import applicant, as_csv, book, context_of, count, expect


@pytest.mark.slow
def test_a_file_goes_from_import_through_training_to_decisions(commands, idle_api, tmp_path):
    loans = book(300)
    loans[0]["application_id"] = "=1+1"
    text = as_csv(loans).replace("application_id", "Ref").replace("outcome,", "Status,")
    (tmp_path / "loans.csv").write_text(text.replace(",gain,", ",margin,"))
    flags = ["--id-column", "Ref", "--outcome-column", "Status", "--gain-column", "margin"]
    tried = commands.run("import", "loans.csv", "--dataset", "d", "--dry-run", *flags).stdout
    assert re.search(r"'margin' +gain +number", tried)
    assert idle_api.everything("/datasets") == []
    assert "Stored 300" in commands.run("import", "loans.csv", "--dataset", "d", *flags).stdout
    shown = commands.run("train", "--dataset", "d", "--model", "m", "--kernel", "linear").stdout
    assert "Version 1 of m is live" in shown
    assert f"{idle_api.get('/models/m/versions/1')['metrics']['savings']:.3f}" in shown
    leading = re.findall(r"^  (\w+) ", shown, re.MULTILINE)[:4]
    assert leading == ["approval_rate", "bad_rate_among_approved", "profit", "gini"]
    version = idle_api.get("/models/m/versions/1")
    served = version["metrics"]["served"]["approval_rate"]
    assert re.search(rf"approval_rate +[\d.]+ +{served:.3f}", shown)
    assert f"({served:.3f} as served)" in commands.run("models", "list").stdout
    table = commands.run("models", "cutoffs", "m", "1").stdout.splitlines()[2:-1]
    assert [float(line.split()[0]) for line in table] == [
        row["cutoff"] for row in version["evidence"]["cutoffs"]
    ]

    rows = list(
        csv.DictReader(io.StringIO(commands.run("predict", "loans.csv", "--model", "m").stdout))
    )
    assert len(idle_api.everything("/decisions")) == len(rows) == 300
    assert rows[0]["application_id"] == "'=1+1"
    assert min(float(row["expected_cost"]) for row in rows) < 0
    for row, decision in zip(rows, idle_api.decide(*loans, model="m"), strict=True):
        assert (row["decision"], float(row["score"])) == (
            decision["decision"],
            pytest.approx(decision["score"]),
        )
    exported = commands.run("export", "decisions", "--model", "m").stdout.splitlines()
    assert exported == idle_api.client.get("/decisions.csv").text.splitlines()
    [misplaced] = idle_api.decide(applicant(margin=5), model="m")
    assert misplaced["warnings"] == ["'margin' was not used as the gain; send that under `costs`."]


@pytest.mark.slow
def test_an_ensembles_shares_may_be_given(idle_api, commands):
    idle_api.store(book(100))
    train = ["train", "--dataset", "loans", "--share"]
    assert "PART=WEIGHT" in commands.run(*train, "smooth=x", succeeds=False).stderr
    assert "a sum of SVMs: 0.5 * smooth." in commands.run(*train, "smooth=0.5").stdout


@pytest.mark.slow
def test_a_scorecard_is_exported_in_a_dialect(api, commands):
    api.store(book())
    api.train(svm={"kernel": "scorecard", "C": 0.1, "pairs": 0})
    export = ["models", "export", "default", "1", "--dialect", "tsql"]
    assert "applications.[income]" in commands.run(*export, "--format", "sql").stdout
    assert "only for the format sql" in commands.run(*export, succeeds=False).stderr


@pytest.mark.slow
def test_versions_are_activated_and_data_sets_deleted(trained, commands):
    trained.train()
    trained.store(book(5), "spare")
    commands.run("models", "activate", "default", "2", "--reason", "Committee")
    assert [
        line.endswith("live") for line in commands.run("models", "list").stdout.splitlines()
    ] == [False, True]
    assert len(commands.run("export", "applications", "--dataset", "spare").stdout.split()) == 6
    commands.run("datasets", "delete", "spare")
    assert commands.run("datasets", "list").stdout.startswith("loans\t400 rows")
    assert len(trained.everything("/datasets")) == 1


def test_a_fault_late_in_a_file_stores_and_prints_no_decision(
    trained, commands, database, tmp_path
):
    loans = book(1500)
    loans[-1]["features"]["amount"] = "lots"
    (tmp_path / "new.csv").write_text(as_csv(loans))
    result = commands.run("predict", "new.csv", succeeds=False)
    assert "row 1501, amount: 'lots' is not a number" in result.stderr
    assert (result.stdout, count(database, tables.decisions)) == ("", 0)


def test_keys_are_made_listed_and_revoked(commands, idle_api):
    [key] = commands.run(
        "keys", "create", "app", "--scope", "audit", "--scope", "train"
    ).stdout.split()
    idle_api.client.headers["Authorization"] = f"Bearer {key}"
    idle_api.get("/models")
    commands.run("keys", "revoke", "app")
    expect(idle_api.client.get("/models"), 401)
    assert re.fullmatch(
        r"app\taudit,train\tcreated \S+\trevoked \S+\n", commands.run("keys", "list").stdout
    )


def test_an_unreachable_database_gives_a_message_and_no_traceback(commands, tmp_path):
    (tmp_path / "notes.txt").write_text("These are not the bytes of a database. " * 10)
    commands.environment["CSSVM_DATABASE_URL"] = "sqlite:///notes.txt"
    assert "CSSVM_DATABASE_URL" in commands.run("migrate", succeeds=False).stderr


def test_long_work_reports_each_stage_to_a_log(live, database, capsys, monkeypatch):
    monkeypatch.setattr(output, "LINE_SECONDS", 0)
    file = as_csv(book(1200)).encode()
    task = FileDecider(context_of(database), "default", None)
    with output.shown_progress() as show:
        process_upload(context_of(database), UploadRequest("new", UploadOptions()), file, show)
        list(task.decide(task.read(file, UploadOptions(), show), show))
    lines = set(capsys.readouterr().err.splitlines())
    assert {"Reading rows", "Storing rows: 1,200 of 1,200", "Deciding: 1,000 of 1,200"} < lines


def test_a_command_leaves_its_job_to_a_running_worker(trained, context):
    job = submit_revision(context, "default", 1, RevisionRequest(labels={"amount": "Loan"}))
    fails_here = replace(REVISION, run="builtins:abs")
    assert wait_for(context, job, fails_here, head_start=3600).version == 2


def test_the_help_lists_every_command(commands):
    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", commands.run("--help").stdout, re.MULTILINE)
    assert set(COMMANDS) <= set(listed)
    assert "No such command" in commands.run("nothing", succeeds=False).stderr


@pytest.mark.parametrize("command", ["", "train", "models revise"])
def test_the_help_cuts_nothing_off_at_80_columns(command):
    shown = CliRunner().invoke(app, f"{command} --help", env={"COLUMNS": "80"}).output
    _, _, below_usage = shown.partition("Options")
    assert "--help" in below_usage
    assert not re.search(r"\u2026|[a-z]\.\.\.$", below_usage, re.MULTILINE)
    assert max(map(len, shown.splitlines())) <= 80


def test_a_table_that_is_too_wide_for_the_terminal_keeps_its_names_whole(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    name = "NumberOfYearsWithTheSameEmployer"
    output.show_table(["feature", "before", "after"], [[name, "old " * 20, "new " * 20]])
    shown = capsys.readouterr().out
    assert name in shown
    assert (shown.count("old"), shown.count("new")) == (20, 20)


def test_a_table_has_text_on_the_left_and_figures_on_the_right(capsys):
    output.show_table(["swap", "rows"], [["[bold]a to b", "7"], ["c", "12,345"]])
    assert capsys.readouterr().out.splitlines() == [
        "  swap            rows",
        "  [bold]a to b       7",
        "  c             12,345",
    ]
