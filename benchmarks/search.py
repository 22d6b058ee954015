"""How long does the default search take, and does the screen change what it chooses?

python -m benchmarks.search LOANS.csv [--scheduler ADDRESS]
"""

import time
from pathlib import Path

import typer
from threadpoolctl import threadpool_limits

from benchmarks.loans import read_loans
from benchmarks.timing import row
from service.training import search
from service.training.schemas import TrainingOptions
from service.training.solvers import EXACT


def main(file: Path, scheduler: str | None = None) -> None:
    history, options = read_loans(file)[1], TrainingOptions()
    threadpool_limits(1)  # as in a training job
    row("Search", "Rows", "Seconds", "Cores busy here", "Chosen", "Cross-validated cost")
    for name, unscreened in (("screened", 0), ("all exact", len(history))):
        search.MOST_UNSCREENED_ROWS = unscreened
        start, used = time.perf_counter(), time.process_time()
        chosen, record = search.search(history, options, EXACT, lambda share: None, scheduler)
        seconds, used = time.perf_counter() - start, time.process_time() - used
        [cost] = [
            each["mean_cost"] for each in record["tried"] if chosen.given().items() <= each.items()
        ]
        row(
            name,
            f"{record['search_rows']:,}",
            f"{seconds:.0f}",
            f"{used / seconds:.1f}",
            chosen.given(),
            f"{cost:.1f}",
        )


if __name__ == "__main__":
    typer.run(main)
