"""Compare the tunings of `NeymanPearsonSVC` on the letter E, and test its guarantee.

python -m benchmarks.letter_e [--out DIR] [--samples N] [--simulations N] [--norm 2] [--only PART]
python -m benchmarks.letter_e [LOANS] --only others
"""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.letter_e import guarantee, others, tunings
from benchmarks.loans import loan_files


class LetterPart(StrEnum):
    TUNINGS = "tunings"
    GUARANTEE = "guarantee"
    OTHERS = "others"


def main(
    loans: Annotated[
        Path | None, typer.Argument(exists=True, help="A folder of loan files, or one file.")
    ] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="For the plots.")] = Path("plots"),
    samples: Annotated[int, typer.Option(min=2, help="Samples of the letter E.")] = 100,
    simulations: Annotated[int, typer.Option(min=1, help="Tests of the guarantee.")] = 500,
    norm: Annotated[int, typer.Option(min=1, max=2, help="For the part 'tunings'.")] = 1,
    only: Annotated[LetterPart | None, typer.Option(help="Run this part alone.")] = None,
) -> None:
    files = loan_files(loans) if loans else []
    if loans and not files:
        raise typer.BadParameter("no loan files were found; give a folder with CSV files.")
    parts = {
        LetterPart.TUNINGS: lambda: tunings.run(out, samples, norm=norm),
        LetterPart.GUARANTEE: lambda: guarantee.run(simulations),
    }
    if files or only == LetterPart.OTHERS:
        parts[LetterPart.OTHERS] = lambda: others.run(files)
    for part in [only] if only else parts:
        start = time.perf_counter()
        parts[part]()
        print(f"({time.perf_counter() - start:.0f} s)\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
