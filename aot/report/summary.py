"""The lines of the summary, for both the terminal and the page."""

from collections.abc import Mapping, Sequence

from aot.memory.totals import Totals
from aot.report.facts import Facts
from aot.report.tables import amount, share_of_noise
from aot.text import counted

_MOST_NAMES = 6
_MOST_SLOW_NODES = 3
_LEAST_SHARE = 0.05
"""Of the cycles, for the summary to name what is slow."""


def _abridged(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _port(port: Facts) -> str:
    text = f"{port['name']}: {port['type']}[{','.join(map(str, port['shape']))}]" + " at most" * port["bounded"]
    return text if port["scale"] is None else f"{text}, scale {port['scale']:.6g}, zero point {port['zero_point']}"


def headlines(facts: Facts) -> list[tuple[str, str]]:
    """A label and its text for each line of the summary."""
    flags = f" (build with {' '.join(facts['flags'])})" if facts["flags"] else ""
    lines = [("target", facts["target"] + flags)]
    if facts["target"] == "generic":
        lines.append(("", "naming the CPU is faster, as with --target native or --target cortex-m4"))
    for kind in ("input", "output", "state"):
        ports = facts[f"{kind}s"]
        lines += [(kind, _port(port)) for port in ports[:_MOST_NAMES]]
        if len(ports) > _MOST_NAMES:
            lines.append(("", f"and {len(ports) - _MOST_NAMES:,} more"))
    lines += [("size", f"{each['name']} from {each['low']:,} to {each['high']:,}") for each in facts["dimensions"]]
    at_most = " at the largest sizes" if facts["dimensions"] else ""
    lines += [
        ("RAM", _ram(facts)),
        ("flash", f"{counted(facts['weight_bytes'], 'byte')} of weights, and the code"),
        ("work", f"{counted(facts['macs'], 'multiply-add')}{at_most} in {counted(len(facts['steps']), 'step')}"),
    ]
    lines += _noise(facts)
    if facts["float_nodes"] is not None:
        lines.append(("in float", _abridged(facts["float_nodes"]) or _no_float_nodes(facts)))
    return [
        *lines,
        *_slow(facts),
        *_stream(facts),
        *_fit(facts),
        *_measured(facts),
        *_measured_sizes(facts),
        *_series(facts),
        *_stack(facts),
        *(("note", note) for note in facts["notes"]),
    ]


def _ram(facts: Facts) -> str:
    text = f"{counted(facts['scratch_bytes'], 'byte')} of scratch"
    if len(facts["memories"]) > 1:
        memories = ", ".join(f"{memory['bytes']:,} in {memory['name']}" for memory in facts["memories"])
        text += f" ({memories})"
    if facts["state_bytes"]:
        text += f", {facts['state_bytes']:,} of state"
    if facts["io_bytes"]:
        text += f", {facts['io_bytes']:,} of inputs and outputs"
    return text


def named_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size:,}" for name, size in sizes.items())


def _measured_sizes(facts: Facts) -> list[tuple[str, str]]:
    sizes = facts["measured"] and facts["measured"]["sizes"]
    return [("", f"measured at {named_sizes(sizes)}")] if sizes else []


def _slow(facts: Facts) -> list[tuple[str, str]]:
    lines = []
    for part in facts["slow"]:
        if part["share"] < _LEAST_SHARE:
            continue
        where = "in float" if part["kind"] == "float" else "on the general kernel"
        nodes = _abridged(part["nodes"], _MOST_SLOW_NODES)
        lines.append(("slow", f"{part['share']:.0%} of the estimated cycles are {where}: {nodes}"))
        lines.append(("", _way_out(part, facts)))
    return lines


def _way_out(part: Facts, facts: Facts) -> str:
    if part["kind"] == "fallback":
        return f"{_abridged(part['reasons'], 2)}; tuned kernels take float32, or int8 or int16 by constant int8 weights"
    if facts["quantization"] or facts["float_nodes"] == []:
        return "--quantized-io leaves the conversion of inputs and outputs to the caller, and the rest needs floats"
    return "--quantize int8 --calibration SAMPLES runs in integers what can"


def _fit(facts: Facts) -> list[tuple[str, str]]:
    if not (fit := facts["fit"]):
        return []
    totals, budget = Totals(**fit["parts"]), fit["budget"]
    return [
        ("fits", f"{totals.ram:,} of {budget['ram']:,} bytes of RAM: {totals.ram_parts}"),
        ("", f"{totals.flash:,} of {budget['flash']:,} bytes of flash: {totals.flash_parts}"),
    ]


def _stream(facts: Facts) -> list[tuple[str, str]]:
    if not (stream := facts.get("stream")):
        return []
    frames = " and ".join(f"{counted(each['frames'], 'frame')} of {each['name']}" for each in stream["inputs"])
    if stream["kind"] == "signal":
        delays = zip(facts["outputs"], stream["delays"], strict=True)
        late = [f"{port['name']} is {counted(delay, 'frame')} late" for port, delay in delays if delay]
        return [("stream", f"a signal, {frames} a call; {_abridged(late) or 'no delay'}")]
    nodes: dict[str, list[str]] = {}
    for cause in stream["recomputed"]:
        nodes.setdefault(cause["reason"], []).append(cause["node"])
    return [
        (
            "stream",
            f"a window, {frames} a call; the outputs hold from call {stream['warmup_calls']:,}, counting from 0",
        ),
        ("", f"a call does {stream['share']:.1%} of the work of the whole window"),
        *(("", f"computed again from {_abridged(names, 1)}: it {reason}") for reason, names in nodes.items()),
    ]


def _no_float_nodes(facts: Facts) -> str:
    if facts["quantization"] and any("float" in port["type"] for port in (*facts["inputs"], *facts["outputs"])):
        return "only the conversion of inputs and outputs, which --quantized-io removes"
    return "nothing: every node runs in integers"


def _noise(facts: Facts) -> list[tuple[str, str]]:
    if not (quantized := facts["quantization"]):
        return []
    figures = _abridged([f"{noise:.2g} in {name}" for name, noise in quantized["noise"].items()])
    samples = counted(quantized["samples"], "calibration sample")
    lines = [("noise", f"{figures} (RMS error over standard deviation, on {samples})")]
    if (worst := max(quantized["layers"], key=share_of_noise, default=None)) and share_of_noise(worst):
        lines.append(("", f"the largest share, {share_of_noise(worst):.0%}, comes from {worst['name']}"))
    if quantized["widened"]:
        lines.append(("widened", _abridged(quantized["widened"])))
    return lines


def _measured(facts: Facts) -> list[tuple[str, str]]:
    if not (measured := facts["measured"]):
        return []
    if measured["unit"] == "microseconds":
        spread = f"median of {counted(measured['calls'], 'call')}; fastest {measured['fastest']:,.2f}"
        return [("latency", f"{measured['total']:,.2f} microseconds on {measured['machine']} ({spread})")]
    per_mac = _per_mac(measured["total"], facts)
    if measured["unit"] == "cycles":
        return [("measured", f"{measured['total']:,} cycles by the counter of {measured['machine']}{per_mac}")]
    lines = [("measured", f"{measured['total']:,} instructions (not cycles) on {measured['machine']}{per_mac}")]
    if size := measured["footprint"]:
        ram = facts["scratch_bytes"] + facts["state_bytes"] + facts["io_bytes"] + size["statics"] + measured["stack"]
        lines += [
            ("", f"{size['flash']:,} bytes of flash, of which {size['code']:,} are code and library routines"),
            ("", f"{ram:,} bytes of RAM in all, with the stack and {size['statics']:,} of statics"),
        ]
    return [*lines, *_modelled(facts)]


def _series(facts: Facts) -> list[tuple[str, str]]:
    if not (series := facts["measured"] and facts["measured"]["series"]):
        return []
    spreads = {facts["measured"]["unit"]: series["measured"], "modelled cycles": series["modelled_cycles"]}
    lines = [("series", f"{counted(series['calls'], 'call')} from a reset; the figures above repeat the last")]
    for unit, each in spreads.items():
        if each:
            mean, worst = amount(each["mean"], unit), amount(each["worst"], unit)
            lines.append(("", f"{unit}: mean {mean}, worst {worst} at call {each['worst_call']:,}"))
    return lines


def _per_mac(count: int, facts: Facts) -> str:
    """The multiply-adds are those of the largest sizes, which need not be the measured ones."""
    return f", {count / facts['macs']:.2f} per multiply-add" if facts["macs"] and not facts["dimensions"] else ""


def _modelled(facts: Facts) -> list[tuple[str, str]]:
    if not (cycles := facts["measured"]["modelled_cycles"]):
        return []
    whole = f"{cycles['total']:,} cycles on a {cycles['core']}{_per_mac(cycles['total'], facts)}"
    if not (flash := cycles["flash"]):
        return [("modelled", f"{whole}, with no wait states")]
    lines = f"{counted(flash['wait_states'], 'wait state')} a line of {flash['line_bytes']} bytes"
    caches = f"caches of {flash['code_cache_bytes']:,} bytes for code and {flash['data_cache_bytes']:,} for data"
    return [("modelled", whole), ("", f"{cycles['waiting']:,} of them wait for flash with {lines}, and {caches}")]


def _stack(facts: Facts) -> list[tuple[str, str]]:
    texts = []
    if bound := facts["stack"]:
        texts.append(f"at most {bound['size']:,} bytes on any input, with {bound['command']}")
        if bound["library_calls"]:
            texts.append(f"not counting what these use: {_abridged(bound['library_calls'], 20)}")
    if facts["measured"] and facts["measured"]["stack"] is not None:
        texts.append(f"{facts['measured']['stack']:,} bytes used in the measured call, library routines included")
    return [("" if index else "stack", text) for index, text in enumerate(texts)]
