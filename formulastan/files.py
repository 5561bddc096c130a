"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from formulastan.errors import DataError


def write_whole(path: str | os.PathLike[str], what: str, *parts: bytes | memoryview) -> None:
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(
            prefix=f".{target.name[:50]}-", dir=target.parent
        ) as folder:
            partial = Path(folder) / "partial"
            with partial.open("wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise DataError(
            f"{what} could not be saved as {path}: {error.strerror}. Any earlier file is intact."
        ) from None
