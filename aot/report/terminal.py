"""Plain text, which reads the same in a terminal and in a log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aot.compiler import Stage
from aot.report.facts import Facts
from aot.report.summary import headlines, named_sizes
from aot.report.tables import ReportTable, kernels_table, noise_table, passes_table, share_of_noise, steps_table
from aot.text import counted, printable

if TYPE_CHECKING:
    from aot.harness.verify.accuracy import LabelAccuracy
    from aot.harness.verify.diagnosis import Fault
    from aot.harness.verify.metrics import Comparison
    from aot.harness.verify.verification import Verification

_WIDEST_CELL = 72
_LONGEST_BAR = 30
_MOST_CLASSES_SHOWN = 20
_MOST_STEPS_LISTED = 8
_ORACLES = {
    "reference": "the numpy reference",
    "onnxruntime": "onnxruntime",
    "tflite": "TensorFlow Lite",
    "stored": "the stored outputs",
}
_CULPRITS = {"import": "the import, or the oracle", "pass": "a pass", "kernel": "a kernel", "memory": "the memory plan"}


def table(content: ReportTable, widest: int | None = _WIDEST_CELL) -> str:
    def shortened(cell: str) -> str:
        return cell if widest is None or len(cell) <= widest else cell[: widest - 3] + "..."

    headings = [column.removeprefix(">") for column in content.columns]
    rows = [headings, *([shortened(printable(cell)) for cell in row] for row in content.rows)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    aligns = [str.rjust if column.startswith(">") else str.ljust for column in content.columns]
    lines = ("  ".join(a(cell, w) for cell, a, w in zip(row, aligns, widths, strict=True)).rstrip() for row in rows)
    return "\n".join([*filter(None, [content.title]), *lines])


def summary(facts: Facts) -> str:
    return "\n".join(f"  {label:<9}{printable(text)}" for label, text in headlines(facts))


def bench(facts: Facts) -> str:
    return f"{table(steps_table(facts))}\n\n{summary(facts)}"


def report(facts: Facts) -> str:
    noise = [table(_with_bars(facts))] if facts["quantization"] else []
    kernels = kernels_table(facts)
    layers = [table(kernels, widest=None)] if kernels.rows else []
    return "\n\n".join([table(passes_table(facts)), *noise, *layers, bench(facts)])


def _with_bars(facts: Facts) -> ReportTable:
    plain = noise_table(facts)
    bars = ["#" * round(_LONGEST_BAR * share_of_noise(layer)) for layer in facts["quantization"]["layers"]]
    rows = [[*row[:-1], bar, row[-1]] for row, bar in zip(plain.rows, bars, strict=True)]
    return ReportTable(plain.title, [*plain.columns[:-1], "both", plain.columns[-1]], rows)


def timings(stages: Sequence[Stage]) -> str:
    rows = [[stage.name, f"{stage.seconds * 1000:,.1f}"] for stage in stages]
    total = ["total", f"{sum(stage.seconds for stage in stages) * 1000:,.1f}"]
    return table(ReportTable("", ["stage", ">milliseconds"], [*rows, total]))


def _comparisons(title: str, heading: str, comparisons: Sequence[Comparison], *, judged: bool = True) -> ReportTable:
    def last_cell(each: Comparison) -> str:
        if judged:
            return f"{each.wrong + each.excused:,} of {each.elements:,}"
        return "-" if each.noise is None else f"{each.noise:.3g}"

    rows = [
        [
            each.name,
            f"{each.max_error:.3g}",
            f"{each.rmse:.3g}",
            "-" if each.cosine is None else f"{each.cosine:.6f}",
            "-" if each.top1 is None else f"{each.top1:.1%}",
            last_cell(each),
        ]
        for each in comparisons
    ]
    last = ">out of tolerance" if judged else ">noise"
    return ReportTable(title, [heading, ">max error", ">RMSE", ">cosine", ">top-1", last], rows)


def _confusion(accuracy: LabelAccuracy | None) -> ReportTable:
    if accuracy is None:
        return ReportTable("", [], [])
    names, counts = accuracy.classes, accuracy.confusion
    if len(names) <= _MOST_CLASSES_SHOWN:
        rows = [[name, *(str(count or ".") for count in row)] for name, row in zip(names, counts, strict=True)]
        return ReportTable("Confusion: a row for each true class", ["class", *(f">{name}" for name in names)], rows)
    mistakes = [(n, names[i], names[j]) for i, row in enumerate(counts) for j, n in enumerate(row) if n and i != j]
    mistakes.sort(key=lambda mistake: -mistake[0])
    rows = [[true, chosen, str(count)] for count, true, chosen in mistakes[:_MOST_CLASSES_SHOWN]]
    return ReportTable("The most frequent confusions", ["class", "taken for", ">samples"], rows)


def verification(result: Verification, *, per_layer: bool = False) -> str:
    layers = result.quantized_layers if per_layer else []
    steps = [[layer.node, str(layer.steps), f"{layer.share:.3%}"] for layer in layers]
    tables = [
        _comparisons("Each layer", "node", result.layers),
        ReportTable("Each quantised layer, on the same inputs", ["node", ">most steps off", ">differ"], steps),
        _comparisons("Each layer against the float model", "node", result.float_layers, judged=False),
        _comparisons("Outputs against the float model", "output", result.float_outputs, judged=False),
        _comparisons(f"Outputs against {_ORACLES[result.against]}", "output", result.outputs),
        _confusion(result.accuracy),
    ]
    lines = _findings(result)
    where = f"{result.target} on {result.machine}, {counted(result.samples, 'sample')}"
    lines.append(f"{'PASSED' if result.passed else 'FAILED'}: {where}")
    if result.fault:
        lines += [f"  {line}" for line in _fault(result.fault)]
    return "\n\n".join([*(table(each) for each in tables if each.rows), "\n".join(map(printable, lines))])


def _findings(result: Verification) -> list[str]:
    lines = [f"note: {note}" for note in result.notes]
    lines += [f"tried {named_sizes(sizes)}" for sizes in result.sizes[:_MOST_STEPS_LISTED]]
    if idle := result.idle_steps:
        listed = ", ".join(map(str, idle[:_MOST_STEPS_LISTED])) + ", ..." * (len(idle) > _MOST_STEPS_LISTED)
        lines.append(
            f"note: no sample exercises {counted(len(idle), 'step')} ({listed}); give real inputs with --inputs"
        )
    if result.checked_steps:
        lines.append(f"{result.checked_steps:,} of {counted(result.steps, 'step')} showed a result, and each is right.")
    if result.bit_exact:
        lines.append("The C equals the numpy reference of the optimised graph, bit for bit.")
    if result.quantized_layers:
        worst = max(layer.steps for layer in result.quantized_layers)
        rule = "after a tie that the oracle does not show" if worst > 1 and result.passed else "and 1 is allowed"
        layers = counted(len(result.quantized_layers), "quantised layer")
        lines.append(f"Of {layers}, the worst is {counted(worst, 'step')} off, {rule}.")
    if result.excuse:
        lines.append(f"The values that are out of tolerance are acceptable: {result.excuse}.")
    if accuracy := result.accuracy:
        before = "" if accuracy.float_model is None else f", where the float model has {accuracy.float_model:.2%}"
        lines.append(f"The accuracy of the C is {accuracy.compiled:.2%}{before}.")
    return lines


def _fault(fault: Fault) -> list[str]:
    lines = []
    if fault.step is not None:
        lines.append(f"first wrong step: {fault.step}")
    if fault.node:
        lines.append(f"first wrong node: {fault.node}")
    if culprit := _CULPRITS.get(fault.stage):
        lines.append(f"at fault: {culprit}, {fault.name}" if fault.name else f"at fault: {culprit}")
    return [*lines, *fault.detail.split("\n")]
