"""Times models that are built for a range of sizes, beside onnxruntime on one thread.

    python benchmarks/sizes.py FOLDER [minilm] [distilgpt2]

FOLDER is that of published.py. The engines take turns, and each figure is the CPU time of an engine's fastest turn.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from published import DISTILGPT2, MINILM, as_past, built, empty_gpt2_past, fetched, gpt2_inputs, sentence, session_of


def race(runs: dict, turns: int) -> dict[str, float]:
    """Each run is what to do before a call, and the call. The first call of a turn warms the caches."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(turns):
        for name, (prepare, call) in runs.items():
            for _ in range(3):
                prepare()
                start = time.thread_time()
                call()
                best[name] = min(best[name], time.thread_time() - start)
    return best


def ours(library, inputs: dict) -> tuple:
    """Each call starts from a state of the same length."""
    states = library._arguments.states()
    lengths = [(state, state.copy()) for state in states if not state.ndim]
    library(inputs)

    def rewind():
        for state, length in lengths:
            state[...] = length

    def call():
        if status := library.again():
            raise SystemExit(f"the model returned {status}")

    return rewind, call


def theirs(session, inputs: dict) -> tuple:
    bound = session.io_binding()
    for name, array in inputs.items():
        bound.bind_cpu_input(name, array)
    for output in session.get_outputs():
        bound.bind_output(output.name)
    return lambda: None, partial(session.run_with_iobinding, bound)


def report(what: str, times: dict[str, float]) -> None:
    ratios = (
        f"{times['aotc'] / seconds:.2f} of {name} ({seconds * 1e3:.2f} ms)"
        for name, seconds in times.items()
        if name != "aotc"
    )
    print(f"{what}: {times['aotc'] * 1e3:.2f} ms, {', '.join(ratios)}", flush=True)


def minilm(folder: Path, turns: int) -> None:
    path = fetched(folder, "minilm.onnx")
    ranged, session = built(path, **MINILM), session_of(path)
    for length in (8, 64, 256):
        inputs, fixed = sentence(length), built(path, dims={"sequence_length": length})
        runs = {"aotc": ours(ranged, inputs), "onnxruntime": theirs(session, inputs), "one size": ours(fixed, inputs)}
        report(f"minilm, {length} tokens", race(runs, turns))


def distilgpt2(folder: Path, turns: int) -> None:
    path = fetched(folder, "distilgpt2") / "model.onnx"
    library, session = built(path, **DISTILGPT2), session_of(path)
    for position in (16, 512):
        prompt = gpt2_inputs(np.random.default_rng(0).integers(0, 50000, position).tolist(), 0)
        library.reset()
        library(prompt)
        names = [output.name for output in session.get_outputs()]
        past = as_past(dict(zip(names, session.run(None, prompt | empty_gpt2_past()), strict=True)))
        inputs = gpt2_inputs([262], position)
        runs = {"aotc": ours(library, inputs), "onnxruntime": theirs(session, inputs | past)}
        report(f"distilgpt2, a token at position {position}", race(runs, turns))


def main() -> None:
    benchmarks = {each.__name__: each for each in (minilm, distilgpt2)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(benchmarks)}; default: both")
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no model {unknown.pop()!r}")
    for name in arguments.names or benchmarks:
        benchmarks[name](arguments.folder, arguments.turns)


if __name__ == "__main__":
    main()
