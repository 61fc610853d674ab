"""Measures the MLPerf Tiny models on emulated boards, and writes the tables and the chart of the docs.

The figures are those of `aotc bench`, so cycles are modelled, and every run gives the same.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import engines
import numpy as np
from matplotlib.figure import Figure
from pages import table, write_page, write_picture

from aot.compiler import compile_model
from aot.harness.bench import Bench
from aot.harness.build import Build
from aot.options import Options
from aot.targets.timings import TYPICAL_FLASH


@dataclass(frozen=True)
class Cost:
    instructions: float | None = None
    cycles: float | None = None
    cycles_from_flash: float | None = None
    ram: float | None = None
    flash: float | None = None


MICRO_ON_M4 = {
    "kws_int8": Cost(7.226e6, 8.777e6, 9.236e6, 22_820, 106_032),
    "resnet8_int8": Cost(28.51e6, 34.39e6, 39.22e6, 54_996, 147_824),
    "vww_int8": Cost(22.61e6, 27.84e6, 29.89e6, 100_708, 385_384),
    "ad_int8": Cost(573.2e3, 719.0e3, 894.0e3, 2_580, 303_840),
    "sww_int8": Cost(2.117e6, 2.574e6, 2.869e6, 16_596, 123_856),
}
"""TensorFlow Lite Micro with CMSIS-NN. The page says how it was built."""
MICRO_ON_M55 = {
    "kws_int8": Cost(1.697e6, flash=103_780),
    "resnet8_int8": Cost(4.422e6, flash=144_548),
    "vww_int8": Cost(6.035e6, flash=383_132),
    "ad_int8": Cost(63.35e3, flash=296_980),
    "sww_int8": Cost(387.6e3, flash=121_668),
}
VENDORS = {"kws_int8": 5.21e6, "resnet8_int8": 19.88e6, "vww_int8": 10.72e6, "ad_int8": 486e3}
"""The fewest cycles that ST or Plumerai have published for a real NUCLEO-L4R5ZI."""


@cache
def measured(path: Path, target: str, optimize: str = "speed") -> Cost:
    subject = engines.Subject.read(path)
    shapes = {name: array.shape for name, array in subject.inputs.items()}
    compilation = compile_model(path, Options(target=target, optimize=optimize, shapes=shapes, io_in_scratch=True))
    found = Bench(compilation, subject.inputs, Build(), TYPICAL_FLASH if target == "cortex-m4" else None).whole_call()
    modelled, ram = found.modelled_cycles, compilation.plan.scratch_size + found.footprint.statics + found.stack
    cycles = (modelled.total - modelled.waiting, modelled.total) if modelled else (None, None)
    return Cost(found.total, *cycles, ram, found.footprint.flash)


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}\N{MULTIPLICATION SIGN}"


def cells(own: Cost, peer: Cost | None, *fields: str) -> list[str]:
    """Each figure, with its ratio to the peer's if that is known."""
    pairs = [(getattr(own, field), getattr(peer, field, None)) for field in fields]
    return [f"{ours:,.0f}" + (f" ({ratio(ours, theirs)})" if theirs else "") for ours, theirs in pairs]


def on_the_m4(models: dict[str, Path]) -> str:
    def row(name: str, own: Cost) -> list[str]:
        cycles = cells(own, MICRO_ON_M4.get(name), "cycles", "cycles_from_flash")
        record = ratio(own.cycles_from_flash, VENDORS[name]) if name in VENDORS else ""
        return [name, *cycles, record, *cells(own, MICRO_ON_M4.get(name), "ram", "flash")]

    headings = ["Cortex-M4", "Modelled cycles", "The same from flash", "That beside the vendors", "RAM", "Flash"]
    return table(headings, [row(name, measured(path, "cortex-m4")) for name, path in models.items()])


def on_the_m55(models: dict[str, Path]) -> str:
    rows = [
        [name, *cells(measured(path, "cortex-m55"), MICRO_ON_M55.get(name), "cycles", "instructions", "ram", "flash")]
        for name, path in models.items()
    ]
    return table(["Cortex-M55", "Modelled cycles", "Instructions", "RAM", "Flash"], rows)


def for_a_goal(models: dict[str, Path], goal: str) -> str:
    rows = [
        [name, *cells(measured(path, "cortex-m4", goal), MICRO_ON_M4.get(name), "cycles", "ram", "flash")]
        for name, path in models.items()
    ]
    return table([f"Cortex-M4, `--optimize {goal}`", "Modelled cycles", "RAM", "Flash"], rows)


def without_dsp(models: dict[str, Path]) -> str:
    columns = {"cortex-m0": "cycles", "cortex-m3": "cycles", "rv32imc": "instructions"}
    rows = [
        [name, *(cells(measured(path, target), None, field)[0] for target, field in columns.items())]
        for name, path in models.items()
    ]
    return table(["Without DSP", "Cortex-M0, modelled cycles", "Cortex-M3, the same", "RV32IMC, instructions"], rows)


def chart(models: dict[str, Path]) -> Figure:
    titles = {"cycles_from_flash": "Modelled cycles", "ram": "RAM", "flash": "Flash"}
    figure, places = Figure(figsize=(9, 3.4), layout="constrained"), np.arange(len(models))
    for axes, (field, title) in zip(figure.subplots(1, 3, sharey=True), titles.items(), strict=True):
        theirs = np.array([getattr(MICRO_ON_M4[name], field) for name in models])
        ours = np.array([getattr(measured(path, "cortex-m4"), field) for path in models.values()])
        series = {"aotc": (ours / theirs, "#4e79a7", 0.0)}
        if field == "cycles_from_flash":
            records = np.array([VENDORS.get(name, np.nan) for name in models]) / theirs
            series = {
                "aotc": (ours / theirs, "#4e79a7", -0.2),
                "Vendors' record, on silicon": (records, "#f28e2b", 0.2),
            }
        for label, (ratios, colour, shift) in series.items():
            bars = axes.barh(places + shift, ratios, 0.4, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, label="TensorFlow Lite Micro with CMSIS-NN")
        axes.set(title=title, xlim=(0, 1.1), ylim=(len(models) - 0.4, -0.6))
        axes.set_yticks(places, list(models))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of *.onnx or */model.onnx")
    parser.add_argument("--page", type=Path, help="a Markdown file for the tables; the chart goes beside it, as .svg")
    arguments = parser.parse_args()
    models = {engines.Subject.read(path).name: path for path in engines.find_models(arguments.models)}
    if not (compared := {name: path for name, path in models.items() if name in MICRO_ON_M4}):
        parser.error(f"found none of {', '.join(MICRO_ON_M4)}")

    goals = [for_a_goal(compared, goal) for goal in ("ram", "flash")]
    print(text := "\n\n".join([on_the_m4(models), *goals, on_the_m55(models), without_dsp(compared)]))
    if arguments.page:
        picture = write_picture(arguments.page, chart(compared))
        write_page(arguments.page, f"![Modelled cycles, RAM and flash on a Cortex-M4]({picture})\n\n{text}")


if __name__ == "__main__":
    main()
