"""Compiles damaged .tflite files. Each must compile or be refused in one line, with no other exception and no hang.

python -m fuzz.tflite.mutate --count 5000 --keep failures/ [MODEL.tflite ...]
"""

import contextlib
import random
import struct

import numpy as np
import tflite

import aot
from aot.frontend.tflite.registry import OPERATORS
from fuzz.mutate import FLOATS, INTEGERS, campaign, change_bytes, parser_of
from fuzz.tflite.checks import MOST_TRIPS
from fuzz.tflite.generate import generate
from fuzz.tflite.writer import Table, as_c_array, model_table, packed

_CODES = [getattr(tflite.BuiltinOperator, name, tflite.BuiltinOperator.CUSTOM) for name in sorted(OPERATORS)]


def _tables(table):
    yield table
    for value in table.fields.values():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, Table):
                yield from _tables(inner)


def _another(old, draw):
    if isinstance(old, float):
        return draw.choice(FLOATS)
    return draw.choice([old + 1, old - 1, 0, 1, draw.randrange(20), draw.choice(INTEGERS)])


def _changed_list(items, draw):
    items, position, choice = list(items), draw.randrange(len(items) or 1), draw.randrange(5)
    if choice == 0 or not items:
        return [*items, draw.choice(items or [1])]
    if choice == 1 or isinstance(items[position], Table):
        return items[:position] + items[position + 1 :]
    return [*items[:position], _another(items[position], draw), *items[position + 1 :]]


def _change_field(model, draw):
    """The file stays a well-formed flatbuffer, and so the damage gets past its reader."""
    fields = [(table, name) for table in _tables(model) for name, value in table.fields.items() if value is not None]
    table, name = draw.choice([(table, name) for table, name in fields if not isinstance(table.fields[name], str)])
    old = table.fields[name]
    if table.kind == "OperatorCode":
        code = draw.choice(_CODES)
        table.fields |= {"builtin_code": code, "deprecated_builtin_code": min(code, 127)}
    elif isinstance(old, Table) or draw.random() < 0.05:
        table.fields[name] = None
    elif isinstance(old, np.ndarray):
        numbers = old.view(np.int32) if name == "data" and old.size % 4 == 0 else old
        table.fields[name] = np.array(_changed_list(numbers.tolist(), draw), numbers.dtype).view(old.dtype)
    else:
        table.fields[name] = (
            type(old)(_changed_list(old, draw)) if isinstance(old, list | tuple) else _another(old, draw)
        )


def _change_word(content, draw):
    """Most words are offsets and lengths."""
    at = draw.randrange(len(content) // 4) * 4
    (old,) = struct.unpack_from("<i", content, at)
    new = draw.choice([_another(old, draw), old + 4, old - 4, len(content) - at, -at])
    return content[:at] + struct.pack("<I", new % 2**32) + content[at + 4 :]


def mutated(files, number):
    """File `number` of an endless series, from a random graph or from one of these files."""
    draw = random.Random(number)
    kind, model = draw.random(), model_table(generate(number, most_steps=draw.choice([1, 1, 2, 3])).subgraphs)
    content = packed(model)
    if kind < 0.05:
        return change_bytes(as_c_array(content).encode(), draw)
    if kind < 0.35:
        content = draw.choice(files) if files and draw.random() < 0.5 else content
        return draw.choice([change_bytes, _change_word, _change_word])(content, draw)
    for _ in range(draw.choice([1, 1, 2, 3])):
        with contextlib.suppress(TypeError, OverflowError, ValueError, struct.error):  # a number may not fit its field
            _change_field(model, draw)
            content = packed(model)
    return content


def compile_file(path):
    try:
        aot.compile(path, max_iterations=MOST_TRIPS)
    except aot.CompileError as error:
        assert "\n" not in str(error), f"the message has several lines: {error}"
        raise


def main():
    arguments = parser_of(__doc__).parse_args()
    files = [path.read_bytes() for path in arguments.models]
    return campaign(arguments, lambda number: mutated(files, number), ".tflite", compile_file)


if __name__ == "__main__":
    raise SystemExit(main())
