"""Finds which file or array holds which input."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from aot.errors import CompileError, UsageError
from aot.ir import Array, Model, Port
from aot.samples import formats
from aot.samples.arrays import NamedArray, Sample, checked_rows, paired, split_outputs
from aot.samples.ranges import as_arguments

Source = str | PathLike[str] | Mapping[str, Any]


def read_samples(
    sources: Iterable[Source], model: Model, consts: Mapping[str, Any], open_axes: Mapping[str, int] | None = None
) -> Iterator[Sample]:
    """In the order given. A file is read only when its samples are asked for. `consts` are the fixed inputs.

    An input may have any length along its axis in `open_axes`.
    """
    reader = _Reader(replace(model, inputs=model.input_tensors), consts, open_axes or {})
    samples = reader.sources(map(_path_or_arrays, sources))
    return (replace(sample, inputs=as_arguments(model.inputs, sample.inputs)) for sample in samples)


def _path_or_arrays(source: Source) -> Path | Mapping[str, Any]:
    if not isinstance(source, str | PathLike | Mapping):
        raise UsageError(f"samples come from a path or a dict of arrays by name, not from {type(source).__name__}")
    return source if isinstance(source, Mapping) else Path(source)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in an error."""
    try:
        yield
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise CompileError(f"{path} does not fit in memory; split its samples among the files of a folder") from None
    except CompileError as error:
        raise CompileError(f"{path}: {error}") from None


def _is_one_array(source: Path | Mapping[str, Any]) -> bool:
    if isinstance(source, Mapping):
        return False
    with reading(source):
        if source.is_fifo() or source.is_char_device():
            raise CompileError("samples cannot be read from a pipe or a device; save them in a file")
        return not source.is_dir() and not formats.is_archive(source)


def _listing(folder: Path) -> list[Path]:
    """With 2 before 10, and without hidden files, such as those that macOS adds."""

    def numerically(path: Path) -> list[str | int]:
        return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path.name))]

    with reading(folder):
        return sorted((path for path in sorted(folder.iterdir()) if not path.name.startswith(".")), key=numerically)


def _tensor(path: Path) -> NamedArray:
    with reading(path):
        return formats.read_tensor(path)


def _rows(path: Path, port: Port, open_axis: int | None) -> list[Array]:
    with reading(path):
        return checked_rows(formats.read_array(path, port), port, open_axis)


def _name(path: Path) -> str:
    """Of the input that a file of one array says it holds."""
    return (_tensor(path)[0] if path.suffix.lower() == ".pb" else "") or path.stem


@dataclass(frozen=True)
class _Reader:
    model: Model
    consts: Mapping[str, Any]
    open_axes: Mapping[str, int]

    @property
    def names(self) -> list[str]:
        return [port.name for port in self.model.inputs]

    def sources(self, sources: Iterable[Path | Mapping[str, Any]]) -> Iterator[Sample]:
        for one_array_each, run in groupby(sources, _is_one_array):
            if one_array_each:
                yield from self.array_files([path for path in run if isinstance(path, Path)])
                continue
            for source in run:
                if isinstance(source, Mapping):
                    yield from self.arrays(source)
                elif source.is_dir():
                    yield from self.folder(source)
                else:
                    yield from self.archive(source)

    def folder(self, folder: Path) -> Iterable[Sample]:
        paths = _listing(folder)
        if sets := [path for path in paths if path.match("test_data_set_*") and path.is_dir()]:
            return self.sources(sets)
        inputs = [path for path in paths if path.match("input_*.pb")]
        outputs = [path for path in paths if path.match("output_*.pb")]
        if inputs or (outputs and not self.names):
            return self.test_data_set(folder, inputs, outputs)
        files = [path for path in paths if path.suffix.lower() in formats.SUFFIXES]
        if not files:
            raise CompileError(f"{folder} has no test_data_set_0, and no {', '.join(formats.SUFFIXES)} file")
        named = [path for path in files if path.stem in self.names]
        if len(self.names) > 1 and {path.stem for path in named} == set(self.names):
            return self.sources(named)  # the others are further arrays, as in an archive
        return self.sources(files)

    def test_data_set(self, folder: Path, inputs: Sequence[Path], outputs: Sequence[Path]) -> list[Sample]:
        tensors = list(map(_tensor, inputs))
        with reading(folder):
            samples = self.tensors(tensors)
        if not outputs:
            return samples
        tensors = list(map(_tensor, outputs))
        try:
            stored = split_outputs(tensors, self.model.outputs, len(samples))
        except CompileError as error:
            return [replace(sample, outputs_error=f"{folder}: {error}") for sample in samples]
        return [replace(sample, outputs=own) for sample, own in zip(samples, stored, strict=True)]

    def archive(self, path: Path) -> list[Sample]:
        with reading(path):
            with formats.open_archive(path) as archive:
                given = list(archive)
                keys = {name: name for name in given if name in self.names or name in self.consts}
                if "arr_0" in given and not keys.keys() >= set(self.names):
                    keys |= self.unnamed_keys(given)
                arrays = {name: archive[key] for name, key in keys.items()}
            self.check_present(arrays, given)
            return self.arrays(arrays)

    def unnamed_keys(self, given: Sequence[str]) -> dict[str, str]:
        """numpy.savez numbers the arrays that it has no names for."""
        keys = {name: f"arr_{k}" for k, name in enumerate(self.names)}
        # A further array could be a state or a fixed input, which comes anywhere among the others.
        is_ambiguous = f"arr_{len(keys)}" in given and (self.consts or self.model.states)
        if is_ambiguous or not set(keys.values()) <= set(given):
            raise self.needs_names()
        return keys

    def tensors(self, tensors: Sequence[NamedArray]) -> list[Sample]:
        """By name, or in graph order if any has none."""
        if all(name for name, _ in tensors):
            return self.arrays(dict(tensors))
        if len(tensors) != len(self.names):
            raise self.needs_names()
        return self.arrays({name: array for name, (_, array) in zip(self.names, tensors, strict=True)})

    def needs_names(self) -> CompileError:
        return CompileError(f"the model takes the inputs {self.names}; save them by name with numpy.savez")

    def check_present(self, arrays: Mapping[str, Any], given: Sequence[str]) -> None:
        if not all(name in arrays for name in self.names):
            raise CompileError(f"the model takes the inputs {self.names}, but was given {given}; use the model's names")

    def arrays(self, arrays: Mapping[str, Any]) -> list[Sample]:
        """Those that are not inputs are left out."""
        for name, fixed in self.consts.items():
            if name in arrays:
                array = np.ravel(arrays[name])
                if not np.array_equal(array, np.ravel(fixed).astype(array.dtype)):
                    raise CompileError(f"the input {name!r} is {arrays[name]}, but --const fixes it at {fixed}")
        self.check_present(arrays, list(arrays))
        rows = (checked_rows(arrays[port.name], port, self.open_axes.get(port.name)) for port in self.model.inputs)
        return list(paired(dict(zip(self.names, rows, strict=True))))

    def array_files(self, paths: Sequence[Path]) -> Iterator[Sample]:
        """Files of one array each, which make up the inputs between them."""
        if len(self.names) == 1:
            for path in paths:
                yield from paired({self.names[0]: _rows(path, self.model.inputs[0], self.open_axes.get(self.names[0]))})
            return
        ports = {port.name: port for port in self.model.inputs}
        rows: dict[str, list[Array]] = {name: [] for name in ports}
        for path, name in zip(paths, self.inputs_held(paths), strict=True):
            rows[name] += _rows(path, ports[name], self.open_axes.get(name))
        yield from paired(rows)

    def inputs_held(self, paths: Sequence[Path]) -> list[str]:
        """Each file is named after its input, or else none is, and they are in graph order."""
        names = list(map(_name, paths))
        if set(names) == set(self.names):
            return names
        if len(paths) == len(self.names) and not set(names) & set(self.names):
            return self.names
        given = ", ".join(map(str, paths[:4])) + (" and more" if paths[4:] else "")
        raise CompileError(
            f"{given}: the model takes the inputs {self.names}; name each file after its input, "
            "give one file for each in that order, or save them by name with numpy.savez"
        )
