"""How long does a user wait for a small command, or a small job?

python -m benchmarks.small_tasks [--other PROGRAM] [--repeats 5] [--rows 2000]

`--other` is another installation's `cssvm` program, which is then timed in turns with this one.
Each has a server with its worker, and the default model trained on synthetic loans.
"""

import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import typer

from benchmarks.server import CSSVM, environment, post, serving, train, upload_csv
from benchmarks.timing import row

Tasks = dict[str, Callable[[], object]]


def main(other: str | None = None, repeats: int = 5, rows: int = 2000) -> None:
    programs: dict[str, Sequence[str]] = {"This": CSSVM}
    if other:
        programs["Other"] = shlex.split(other)
    loans = subprocess.check_output([*CSSVM, "sample", "--rows", str(rows)], text=True)
    with ExitStack() as stack:
        sides = [stack.enter_context(small_tasks(program, loans)) for program in programs.values()]
        header = ["Task", *programs, *(["Ratio"] if other else [])]
        row(*header)
        row(*["---"] * len(header))
        for name in sides[0]:
            seconds = median_seconds([tasks[name] for tasks in sides], repeats)
            ratios = [f"{seconds[0] / others:.2f}" for others in seconds[1:]]
            row(name, *(f"{taken:.2f} s" for taken in seconds), *ratios)


@contextmanager
def small_tasks(program: Sequence[str], loans: str) -> Iterator[Tasks]:
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/small.db"
        one_loan = "\n".join(loans.splitlines()[:2])
        Path(folder, "one.csv").write_text(one_loan, encoding="utf-8")
        # An installation has its bytecode, so a checkout may write its own.
        variables = environment(url) | {"PYTHONDONTWRITEBYTECODE": ""}

        def run(command: str) -> None:
            arguments = [*program, *shlex.split(command)]
            subprocess.run(
                arguments,
                env=variables,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=True,
            )

        with serving(url, program=program) as client:

            def run_job(path: str, **body: object) -> None:
                job = post(client, path, params={"wait": 60}, json=body)
                if job["status"] != "succeeded":
                    raise SystemExit(f"{path}: {job['error'] or job['status']}")

            model = upload_csv(client, loans)
            train(client, model)
            one_row = upload_csv(client, one_loan)
            revise = partial(
                run_job, f"/models/{model}/versions/1/revise", labels={"income": "Pay"}
            )
            revise()  # the back-tests need a second version
            backtest = f"/models/{model}/backtest"
            yield {
                "`cssvm --help`": partial(run, "--help"),
                "`cssvm models list`": partial(run, "models list"),
                "`cssvm predict`, one row": partial(
                    run, f"predict '{folder}/one.csv' --model {model}"
                ),
                "Revising a label, API": revise,
                "Revising a label, command": partial(
                    run, f"models revise {model} 1 --label income=Pay"
                ),
                "Back-test of one row, API": partial(
                    run_job, backtest, versions=[1, 2], dataset=one_row
                ),
                "Back-test of one row, command": partial(
                    run, f"models backtest {model} 1 2 --dataset {one_row}"
                ),
            }


def median_seconds(tasks: list[Callable[[], object]], repeats: int) -> list[float]:
    """Of each task. They take turns, so that a busy moment does not slow just one."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(repeats):
        for task, taken in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


if __name__ == "__main__":
    typer.run(main)
