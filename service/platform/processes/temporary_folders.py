"""Folders for children's temporary files, which may hold applicants' data.

A folder's owner holds a lock that ends with its process. So a folder whose lock is free was
left by a crash.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from service.core.fields import new_id

PREFIX = "cssvm-child-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), PREFIX + new_id())
    try:
        with FileLock(_lock_file(folder), mode=0o600):
            folder.mkdir(mode=0o700)
            yield folder
    finally:
        remove_folder(folder)


def remove_abandoned_folders() -> None:
    for folder in filter(Path.is_dir, Path(tempfile.gettempdir()).glob(f"{PREFIX}*")):
        # The folder is in use, or is another user's.
        with suppress(OSError), FileLock(_lock_file(folder), mode=0o600, blocking=False):
            remove_folder(folder)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        _lock_file(folder).unlink()


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")
