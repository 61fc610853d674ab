"""Holds each stage against the one before: onnxruntime, the imported graph, the optimised graph and the C."""

import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from aot import reference
from aot.compiler import compile_graph, without_numpy_warnings
from aot.errors import CompileError
from aot.frontend import import_model
from aot.harness.build import Build
from aot.harness.onnx_runtime import plain_session
from aot.ir import Graph
from aot.memory.limits import NoPlanFits, ram
from aot.options import Options
from aot.passes import optimize
from aot.targets import resolve_target
from fuzz.batch import Batch
from fuzz.patience import Hang, patience
from fuzz.tolerance import Tolerance, is_exact

PATIENCE = 300
"""Seconds for one stage, of which building a whole batch is the longest."""
_REFUSALS = ("leave out --updatable", "--calibration: ")


class FindError(Exception):
    def __init__(self, stage, detail):
        super().__init__(f"{stage}: {detail}")
        self.stage = stage


class RefusalError(FindError):
    """A clear line, which says that an option does not suit this graph."""


@dataclass(frozen=True)
class Setting:
    options: Options = field(default_factory=Options)
    build: Build = field(default_factory=Build)
    with_states: bool = False
    quantize: str | None = None
    additions: tuple[str, ...] = ()
    """Options that add a function to the C."""
    is_squeezed: bool = False
    """Whether --max-ram asks for less than the plan would take."""


@dataclass
class Optimized:
    """A case that is right so far."""

    graph: Graph
    tolerance: Tolerance
    outputs: list[np.ndarray]
    has_oracle: bool
    is_quantized: bool = False


@contextmanager
def stage(name):
    try:
        with patience(PATIENCE, wall_clock=True):
            yield
    except FindError:
        raise
    except Hang as error:
        raise FindError(f"{name} hung", error) from error
    except (CompileError, reference.RunError) as error:
        is_refusal = "\n" not in str(error) and any(words in str(error) for words in _REFUSALS)
        raise (RefusalError if is_refusal else FindError)(f"{name} failed", error) from error
    except Exception as error:
        raise FindError(f"{name} crashed", "".join(traceback.format_exception(error, limit=-4))) from error


def run_onnxruntime(model, inputs):
    """None where it has no kernel for a type, or refuses a form that ONNX allows."""
    try:
        return plain_session(model).run(None, inputs)
    except Exception:  # its errors have no common base
        return None


@without_numpy_warnings
def check_graph(case, options, *, every_pass=False):
    """Checks the import and the passes."""
    with stage("import"):
        model = import_model(case.model, options)
        tolerance = Tolerance(model.graph, [case.inputs[port.name] for port in model.inputs])
    oracle = run_onnxruntime(case.model, case.inputs) if tolerance.is_tame else None
    if oracle is not None:
        theirs = Tolerance(model.graph, tolerance.inputs, in_halves=True) if _has_halves(case.model) else tolerance
        _compare("import differs from onnxruntime", theirs, tolerance.outputs, oracle)
    return check_passes(model, tolerance, options, every_pass=every_pass, has_oracle=oracle is not None)


def _has_halves(model):
    return any(x.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for x in model.graph.input)


def check_passes(model, tolerance, options, *, every_pass=False, has_oracle=True):
    graphs = {}
    with stage("passes"):
        graph = optimize(model.graph, options, resolve_target(options.target), lambda n, g, _: graphs.setdefault(g, n))
        outputs = reference.run(graph, tolerance.inputs)
        if every_pass or any(_differences(tolerance, outputs, tolerance.outputs)):
            for after, name in graphs.items():
                _compare(f"{name} differs", tolerance, reference.run(after, tolerance.inputs), tolerance.outputs)
    return Optimized(graph, tolerance, outputs, has_oracle)


@without_numpy_warnings
def check_code(cases, setting):
    """Checks the C."""
    program = Batch([case.graph for case in cases], with_states=setting.with_states)
    feeds = [x for case in cases for x in case.tolerance.inputs]
    with stage("generating C"):
        compilation = _compiled(program.model, setting)
    with stage("building"):
        run = program.load(compilation, setting.build)
    with stage("running"):
        results = iter(run(feeds))
    for case in cases:
        actual = [next(results) for _ in case.outputs]
        _compare("C differs", case.tolerance, actual, case.outputs, list(map(is_exact, case.graph.outputs)))
    if compilation.options.self_test:
        with stage("running the self-test"):
            if status := run.self_test():
                raise FindError("C fails its self-test", status)
    with stage("running on wild inputs"):
        for kinds in ("f", "fiu"):  # a wild index ends the run early
            _run_wild(run, program.graph, [_wild(x) if x.dtype.kind in kinds else x for x in feeds])


def _compiled(model, setting):
    options, target = setting.options, resolve_target(setting.options.target)
    options = replace(options, **dict.fromkeys(setting.additions, True))
    compilation = compile_graph(model, options, target)
    if setting.is_squeezed and not options.memories:
        with suppress(NoPlanFits):
            return compile_graph(model, replace(options, max_ram=max(ram(compilation.plan) * 9 // 10, 1)), target)
    return compilation


def _run_wild(run, graph, feeds):
    """The status, and whatever involves no rounding, must still be right."""

    def outcome(function):
        try:
            return 0, function()
        except reference.RunError as error:
            return error.status, []

    status, actual = outcome(lambda: run(feeds))
    wanted, expected = outcome(lambda: reference.run(graph, feeds))
    if status != wanted:
        raise FindError("C has the wrong status", f"{status} in place of {wanted}")
    for position, (x, got, want) in enumerate(zip(graph.outputs, actual, expected, strict=False)):
        if is_exact(x) and not np.array_equal(got, want, equal_nan=x.dtype.kind == "f"):
            raise FindError("C differs on wild inputs", f"output {position} is {got} in place of {want}")


def _wild(data):
    random = np.random.default_rng(data.size)
    if data.dtype.kind == "f":
        info = np.finfo(data.dtype)
        extremes = np.array([np.nan, np.inf, -np.inf, -0.0, info.max, info.min, info.tiny], data.dtype)
    else:
        extremes = np.array([np.iinfo(data.dtype).min, np.iinfo(data.dtype).max, 0], data.dtype)
    return np.where(random.random(data.shape) < 0.2, random.choice(extremes, data.shape), data)


def _differences(tolerance, actual, expected, exact=None):
    for k, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if difference := tolerance.difference(k, got, wanted, exact=bool(exact and exact[k])):
            yield f"output {k}: {difference}"


def _compare(name, *arguments):
    for difference in _differences(*arguments):
        raise FindError(name, difference)
