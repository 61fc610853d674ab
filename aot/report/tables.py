"""The report's tables, for both the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.report.facts import Facts


@dataclass(frozen=True)
class ReportTable:
    title: str
    columns: Sequence[str]
    """A heading that starts with > is that of a column of numbers."""
    rows: Sequence[Sequence[str]]


def amount(value: float, unit: str) -> str:
    return f"{value:,.2f}" if unit == "microseconds" else f"{value:,.0f}"


def share_of_noise(layer: Facts) -> float:
    return float(layer["from_weights"] + layer["from_activations"])


def steps_table(facts: Facts) -> ReportTable:
    measured = facts["measured"]
    columns = [">step", "kernel", ">MACs", ">weights", ">live RAM"]
    rows = [
        [
            str(number),
            step["kernel"] + " (by rows)" * step["by_rows"],
            f"{step['macs']:,}",
            f"{step['weight_bytes']:,}",
            "peak " * (number == facts["peak_step"]) + f"{step['live_bytes']:,}",
        ]
        for number, step in enumerate(facts["steps"])
    ]
    if measured:
        figures = {measured["unit"]: measured["steps"]}
        if cycles := measured["modelled_cycles"]:
            figures["modelled cycles"] = cycles["steps"]
        columns += [*(f">{unit}" for unit in figures), ">share"]
        *_, shared = figures.values()  # cycles, where there are any
        total = sum(shared) or 1
        for number, row in enumerate(rows):
            row += [amount(steps[number], unit) for unit, steps in figures.items()]
            row.append(f"{shared[number] / total:.1%}")
    for row, step in zip(rows, facts["steps"], strict=True):
        row.append(", ".join(step["nodes"]))
    return ReportTable("Steps", [*columns, "model's nodes"], rows)


def kernels_table(facts: Facts) -> ReportTable:
    rows = []
    for number, step in enumerate(facts["steps"]):
        if selection := step["selection"]:
            rows.append([str(number), f"{selection['estimated_cycles']:,}", selection["name"]])
            rows += [["", "", f"not {each['name']}: {each['reason']}"] for each in selection["refused"]]
    return ReportTable(
        "Kernels of the layers", [">step", ">estimated cycles", "chosen, and faster ones that are not legal"], rows
    )


def noise_table(facts: Facts) -> ReportTable:
    rows = [
        [
            str(number),
            str(layer["weight_bits"] or "-"),
            str(layer["activation_bits"] or "-"),
            f"{layer['from_weights']:.1%}",
            f"{layer['from_activations']:.1%}",
            layer["name"],
        ]
        for number, layer in enumerate(facts["quantization"]["layers"] if facts["quantization"] else ())
    ]
    columns = [">layer", ">weight bits", ">result bits", ">from weights", ">from result", "node"]
    return ReportTable("Shares of the noise", columns, rows)


def passes_table(facts: Facts) -> ReportTable:
    rows = [
        [step["name"], f"{step['nodes']:,}", ", ".join(f"{count:+,} {op}" for op, count in step["change"].items())]
        for step in facts["passes"]
    ]
    return ReportTable("Passes", ["after", ">nodes", "change"], rows)
