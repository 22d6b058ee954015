"""Repeat the example-costs paper's experiments, and compare its two methods on real loans.

python -m benchmarks.paper [LOANS_FOLDER] [--out DIR] [--samples N] [--only PART]
"""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.loans import loan_files
from benchmarks.paper import real_loans, served, synthetic


class PaperPart(StrEnum):
    SYNTHETIC = "synthetic"
    SERVICE = "service"
    LOANS = "loans"


def main(
    loans_folder: Annotated[
        Path | None, typer.Argument(exists=True, help="A folder of loan files, or one file.")
    ] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="For the plots.")] = Path("plots"),
    samples: Annotated[int, typer.Option(min=2, help="Synthetic samples of each size.")] = 20,
    only: Annotated[PaperPart | None, typer.Option(help="Run this part alone.")] = None,
) -> None:
    files = loan_files(loans_folder) if loans_folder else []
    if not files and (loans_folder or only == PaperPart.LOANS):
        raise typer.BadParameter("no loan files were found; give a folder with CSV files.")
    parts = {
        PaperPart.SYNTHETIC: lambda: synthetic.run(out, samples),
        PaperPart.SERVICE: lambda: served.run(samples),
    }
    if files:
        parts[PaperPart.LOANS] = lambda: real_loans.run(files)
    for part in [only] if only else parts:
        start = time.perf_counter()
        parts[part]()
        print(f"({time.perf_counter() - start:.0f} s)\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
