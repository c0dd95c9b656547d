"""Reading users' text, and writing a file so that it is either whole or as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hindsight_jax import InputError

UNFINISHED = ".unfinished"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(path.name + UNFINISHED)
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_with(path: Path, contents: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(contents)
