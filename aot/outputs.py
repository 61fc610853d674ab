"""Replaces files together or not at all."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from aot.errors import CompileError
from aot.frontend import external_files
from aot.interrupts import signals_held

Files = Mapping[Path, Iterable[bytes | memoryview]]


def write_files(files: Files, model: Path | None) -> None:
    """All or none, and never over the model or its data."""
    if model and model.is_file():
        existing = [path for path in files if os.path.exists(path)]
        # Finding the data means reading the model again, which the usual rebuild of a .c and .h is spared.
        data = external_files(model) if any(path.suffix not in (".c", ".h") for path in existing) else []
        for path in existing:
            if any(os.path.exists(source) and path.samefile(source) for source in (model, *data)):
                raise CompileError(f"writing {path} would overwrite the model; choose another name or folder")
    write_together(files)


def write_together(files: Files) -> None:
    """Writes each file beside its place first, so that a full disk or a signal leaves the old ones as they were."""
    with signals_held() as may_stop, ExitStack() as cleanup:
        staged: dict[Path, Path] = {}
        try:
            for path, chunks in files.items():
                place = Path(os.path.realpath(path))
                if place.exists() and not place.is_file():
                    raise CompileError(f"cannot write {path}: it is not a regular file")
                place.parent.mkdir(parents=True, exist_ok=True)
                stage = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".aotc-", dir=place.parent)))
                with (stage / "new").open("wb") as file:
                    for chunk in chunks:
                        file.write(chunk)
                        may_stop()
                staged[place] = stage
            may_stop()
            _swap_in(staged)
        except OSError as error:
            raise CompileError(f"cannot write {path}: {error.strerror}; no file was changed") from None


def _swap_in(staged: Mapping[Path, Path]) -> None:
    try:
        for place, stage in staged.items():
            if place.exists():
                place.replace(stage / "old")
            (stage / "new").replace(place)
    except BaseException:
        for place, stage in staged.items():
            if (stage / "old").exists():
                (stage / "old").replace(place)
            elif not (stage / "new").exists():
                place.unlink()
        raise
