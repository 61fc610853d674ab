"""Runs batches of seeds, in the targets and modes of the ONNX fuzzer."""

from fuzz.campaign import Find, bisected
from fuzz.checks import FindError, RefusalError
from fuzz.quantizing import quantized
from fuzz.tflite.checks import check_graph
from fuzz.tflite.generate import generate

_MOST_STEPS = 8


def run_batch(seeds, setting, tally, oracle, *, code=True, only=()):
    """Yields what is wrong. Without `code`, it stops short of the C."""
    passed = []
    for seed in seeds:
        case = generate(seed, only)
        try:
            passed.append((case, quantized(check_graph(case, setting.options, oracle), setting)))
            tally[f"agree with {case.interpreter}"] += 1
        except RefusalError:
            tally["refused"] += 1
        except FindError:
            yield _shortest(seed, setting, oracle, only)
        tally["graphs"] += 1
    if code and passed:
        yield from bisected(passed, setting)
        tally[f"on {setting.options.target}"] += len(passed)
        tally["sanitized"] += len(passed) * setting.build.sanitize


def _shortest(seed, setting, oracle, only):
    """The fewest of the seed's steps that fail."""
    for count in range(1, _MOST_STEPS + 1):
        case = generate(seed, only, count)
        try:
            quantized(check_graph(case, setting.options, oracle), setting)
        except FindError as error:
            return Find(error, case, setting)
    return Find(FindError("an interpreter", "its answer changes from run to run"), case, setting)
