"""Times aotc beside onnxruntime, OpenVINO and LiteRT, and writes the table and plot of the docs.

Needs `pip install '.[benchmarks]'`. The engines take turns in one process, each called from Python with its inputs
already in place, and each figure is the engine's fastest turn.
"""

import argparse
import platform
import re
import statistics
import timeit
from importlib.metadata import version
from pathlib import Path

import engines
from matplotlib.figure import Figure
from pages import write_page, write_picture

TURN_SECONDS = 0.01

Times = dict[str, float]
"""Seconds for one run, by engine."""


def race(runs: dict[str, engines.Once], turns: int) -> Times:
    best = {name: min(timeit.repeat(once, number=1, repeat=3)) for name, once in runs.items()}
    for _ in range(turns):
        for name, once in runs.items():
            count = max(1, round(TURN_SECONDS / best[name]))
            best[name] = min(best[name], timeit.timeit(once, setup=once, number=count) / count)
    return best


def speed_up(times: Times) -> float:
    return min(seconds for name, seconds in times.items() if name != "aotc") / times["aotc"]


def row(name: str, times: Times) -> str:
    cells = [f"{times[engine] * 1e6:,.1f}" if engine in times else "" for engine in ("aotc", *engines.PEERS)]
    return f"| {name} | {' | '.join(cells)} | {speed_up(times):.2f} |"


def method(threads: int, target: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "openvino", "ai-edge-litert"))
    return (
        f"Microseconds for one run on {cpu[1] if cpu else platform.machine()}, with `--target {target}` and "
        f"`--threads {threads}`, against {packages}. A blank is a model that the engine does not take."
    )


def plot(results: dict[str, Times]) -> Figure:
    names = sorted(results, key=lambda name: speed_up(results[name]))
    ratios = [speed_up(results[name]) for name in names]
    figure = Figure(figsize=(7, 1 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = ["#4e79a7" if ratio >= 1 else "#e15759" for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(min(*ratios, 1) / 1.5, max(*ratios, 1) * 1.5), ylim=(-1, len(names)))
    axes.set_xlabel("times as fast as the fastest of onnxruntime, OpenVINO and LiteRT")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of *.onnx or */model.onnx")
    parser.add_argument("--target", default="native")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--page", type=Path, help="a Markdown file for the table; the plot goes beside it, as .svg")
    arguments = parser.parse_args()
    if not (models := engines.find_models(arguments.models)):
        parser.error("found no model")

    lines = [f"| Model | aotc | {' | '.join(engines.PEERS)} | Speed-up |", "|---|--:|--:|--:|--:|--:|"]
    print(*lines, sep="\n")
    results = {}
    for subject in map(engines.Subject.read, models):
        runs = {"aotc": engines.aotc(subject, arguments.threads, arguments.target)}
        runs |= {name: once for name, load in engines.PEERS.items() if (once := load(subject, arguments.threads))}
        results[subject.name] = race(runs, arguments.turns)
        lines.append(row(subject.name, results[subject.name]))
        print(lines[-1], flush=True)
    lines.append(f"| geometric mean | | | | | {statistics.geometric_mean(map(speed_up, results.values())):.2f} |")
    print(lines[-1])

    if arguments.page:
        image = f"![Speed-up over the fastest runtime]({write_picture(arguments.page, plot(results))})"
        write_page(arguments.page, "\n\n".join([image, method(arguments.threads, arguments.target), "\n".join(lines)]))


if __name__ == "__main__":
    main()
