"""Puts model.c and model.h together."""

import hashlib
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from aot.emit import blob
from aot.emit.addresses import Addresses
from aot.emit.constants import Constants
from aot.emit.functions import kernels_for
from aot.emit.kernels import ENVIRONMENT
from aot.emit.known_answer import known_answer
from aot.emit.names import check_identifier, check_options, check_stem, comment, string_literal
from aot.emit.ports import first_state, first_state_runs, port_macros
from aot.emit.remote import Remote
from aot.emit.requirements import requirements
from aot.emit.runtime import runtime_for
from aot.emit.signature import EntryParameter, exported, listed, parameters_of
from aot.emit.sizes import SizeCheck, state_lengths
from aot.emit.statements import Statements
from aot.emit.updatable import Updatable
from aot.errors import CompileError
from aot.memory import Plan
from aot.memory.steps import constants as constants_of
from aot.options import Options
from aot.targets.guards import FLOATS

ENVIRONMENT.filters.update(comment=comment, string_literal=string_literal)


@dataclass(frozen=True)
class Sources:
    header: str
    files: Mapping[str, Sequence[blob.Chunk]]
    """Every file by its name, in pieces: the source, the header and perhaps the weights."""
    parameters: Sequence[EntryParameter]
    """Those of `model_run_in`."""
    flags: tuple[str, ...]
    """What the C compiler needs."""
    kernels: Sequence[str]
    """The function that each step calls."""
    weights_size: int
    hash: int

    @property
    def source(self) -> str:
        return b"".join(next(iter(self.files.values()))).decode()


def emit(plan: Plan, options: Options, name: str, stem: str | None = None) -> Sources:
    """`name` is the prefix of the symbols, and `stem` that of the files."""
    stem = name if stem is None else stem
    check_options(options)
    check_identifier(name, "--name")
    check_stem(stem)
    unit = _TranslationUnit(plan, options, name, stem)
    constants = unit.constants

    layout = hashlib.sha256(unit.essence().encode()).digest()
    weights = b"" if options.updatable else constants.digest
    whole = hashlib.sha256(layout + weights + unit.render("model.h", hash="")).digest()[:8]
    key = layout[:8] if options.weights_blob else whole
    marks = {"hash": f"0x{whole.hex()}ULL", "identity": constants.blob and constants.blob.identity(key)}
    source, header = unit.render("model.c", **marks), unit.render("model.h", **marks)

    files: dict[str, Sequence[blob.Chunk]] = {f"{stem}.c": [source], f"{stem}.h": [header]}
    if constants.blob:
        files[f"{stem}.bin"] = constants.blob.chunks(key)
    return Sources(
        header=header.decode(),
        files=files,
        parameters=unit.parameters,
        flags=unit.flags,
        kernels=[unit.kernels[call].name if call in unit.kernels else call.label for call in plan.calls],
        weights_size=constants.size,
        hash=int.from_bytes(whole),
    )


class _TranslationUnit:
    """The templates see each attribute by its name."""

    def __init__(self, plan: Plan, options: Options, name: str, stem: str) -> None:
        self.plan, self.options, self.name, self.stem = plan, options, name, stem
        self.model, self.target = plan.program.model, plan.program.target
        self.version = version("aotc")
        self.flags = (*self.target.flags, *["-fopenmp"] * (options.threads > 1))

        self.ports = port_macros(plan, updatable=options.updatable)
        self.first_state = first_state(plan)
        self.first_state_runs = first_state_runs(plan) if self.first_state else []
        self.parameters = parameters_of(plan, options)
        self.arenas = list(zip(plan.arenas, self.parameters, strict=False))
        self.remote = Remote(plan, self.parameters) if options.remote else None
        self.lengths = state_lengths(plan)
        self.size_check = SizeCheck(plan) if self.model.dimensions else None
        self.functions = exported(name, self.parameters, options, [each.verb for each in self.lengths])

        weights = constants_of(plan.program.steps)
        self.updatable = Updatable.of(plan) if options.updatable else None
        weights += self.updatable.buffers if self.updatable else []
        self.test = known_answer(plan, weights) if options.self_test else None
        buffers = [*weights, *(self.test.buffers if self.test else ())]
        self.constants = Constants(buffers, as_blob=options.weights_blob)
        _check_flash(self.constants.size, options)
        self.addresses = Addresses(plan, self.constants)
        self.test_arguments = [
            self.addresses.of_buffer(self.test.inputs[p.index])[0] if self.test and p.role == "input" else p.name
            for p in self.parameters
        ]

        self.kernels = kernels_for(plan.calls, self.target)
        functions = (function for kernel in self.kernels.values() for function in (*kernel.routines, kernel))
        self.definitions = [function.definition for function in dict.fromkeys(functions)]
        self.definitions += [self.size_check.definition] if self.size_check else []
        self.runtime = runtime_for("\n".join(self.definitions), self.target).strip()
        code = _without_comments("\n".join([self.runtime, *self.definitions]))
        self.has_floats = bool(re.search(FLOATS, code))
        self.requirements = requirements(self.model.graph, code, self.target, options)
        self.totals = self.test.totals.by_tap if self.test else {}
        self.body = Statements(plan, options, name.upper(), self.kernels, self.addresses, self.totals).text()
        self.used = set(re.findall(r"\w+", _without_comments(self.body)))

    def essence(self) -> str:
        """All that weights must agree with, which leaves out names from the model."""
        ports = [{**macros, "NAME": ""} for _, macros in self.ports.values()]
        extents = self.test and [answer.shape for answer in self.test.answers]
        facts = (
            self.target.name,
            ports,
            extents,
            self.first_state,
            self.options.updatable,
            [each.broken_if for each in self.requirements],
        )
        return "\n".join([repr(facts), self.runtime, *self.definitions, _without_comments(self.body)])

    def render(self, file: str, **marks: object) -> bytes:
        """Piece by piece, as the weights' text is too large to copy often."""
        template, text = ENVIRONMENT.get_template(f"{file}.j2"), io.BytesIO()
        template.stream(vars(self), P=self.name.upper(), listed=listed, blob=blob, **marks).dump(text, "utf-8")
        return text.getvalue()


def _without_comments(text: str) -> str:
    return re.sub(r"/\*.*?\*/", "", text)


def _check_flash(size: int, options: Options) -> None:
    if options.max_flash is not None and size > options.max_flash:
        raise CompileError(
            f"the weights alone take {size:,} bytes, and --max-flash allows {options.max_flash:,}; "
            "quantise the model, or raise the limit"
        )
