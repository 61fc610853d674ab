"""Runs batches of seeds. A batch has one target and mode, which follow from its first seed."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from aot.harness.build import Build
from aot.options import Memory, Options
from aot.passes import NEEDED, PASS_NAMES
from aot.targets import resolve_target
from aot.targets.host import host_features
from fuzz.checks import FindError, RefusalError, Setting, check_code, check_graph
from fuzz.generate import Case, generate
from fuzz.quantizing import quantized
from fuzz.shrink import shrink

_X86 = ("x86-64-v3", "x86-64-v3+avxvnni", "x86-64-v4", "x86-64-v4+vnni")
HOST = ("generic", "mcu", *(name for name in _X86 if set(resolve_target(name).cpu_features) <= host_features()))
_CORTEX_M = ("cortex-m4", "cortex-m55", "cortex-m0", "cortex-m3", "cortex-m7", "cortex-m33")
BOARDS = (*_CORTEX_M, "cortex-m4", "cortex-m55", "cortex-m4+nofp", "cortex-m55+nomve.fp", "rv32imc")
ARM = (*_CORTEX_M, "armv8-a", "armv8-a+dotprod", "armv7-a")
LARGE = ("armv8-a", "armv8-a+dotprod", "armv7-a", "rv64gcv", "rv64gcv+zvl256b", "rv64gcv+zvl512b", "wasm32")
"""The large cores that need an emulator."""
GROUPS = {"host": HOST, "boards": BOARDS, "large": LARGE, "arm": ARM, "all": (*HOST, *BOARDS, *LARGE)}
_TRIPLES = {
    "aarch64": "aarch64-linux-gnu",
    "armv7": "arm-linux-gnueabihf",
    "cortex-m": "arm-none-eabi --sysroot=/usr/lib/arm-none-eabi",
}
CROSS_CLANG = {name: f"clang --target={_TRIPLES[resolve_target(name).family]}" for name in ARM}

_MEMORIES = (Memory("fast", 24 << 10), Memory("slow", 64 << 20))
_MODES = (
    (0.2, {"optimize": "ram"}),
    (0.12, {"optimize": "flash"}),
    (0.2, {"io_in_scratch": True}),
    (0.1, {"debug_memory": "poison"}),
    (0.1, {"weights_blob": True}),
    (0.1, {"weights_blob": True, "updatable": True}),
    (0.1, {"memories": _MEMORIES}),
    (0.1, {"stream_weights": 8 << 10}),
)
"""Each is drawn on its own, with this chance, so that they meet."""
_QUANTIZED = {None: 0.76, "int8": 0.12, "int16": 0.06, "int4": 0.06}
_OPTIONAL_PASSES = [name for name in PASS_NAMES if name not in NEEDED]
_STRICT = "-Wall -Wextra -Wshadow -Wdouble-promotion -Wvla -Werror"
_QUICK = f"{_STRICT} -O0 -g0 -Dalways_inline=unused -fno-sanitize=null,object-size"
"""Builds several times faster, and sanitizers see the most without optimisation. A null pointer faults unchecked."""
_HOST_BUILDS = {
    Build(cc="gcc", cflags=_STRICT): 0.12,
    Build(cc="clang", cflags=_STRICT): 0.04,
    Build(cc="gcc", cflags=f"{_QUICK} --param asan-instrumentation-with-call-threshold=0", sanitize=True): 0.09,
    Build(
        cc="clang",
        cflags=f"{_QUICK} -fno-sanitize=pointer-overflow -mllvm -asan-instrumentation-with-call-threshold=0",
        sanitize=True,
    ): 0.75,
}
"""With the share of batches that each gets. The last is four times as fast as the others."""


@dataclass
class Find:
    error: FindError
    case: Case | None
    """None where only the whole batch fails."""
    setting: Setting


def setting_for(seed, targets):
    random = np.random.default_rng([seed, 1])
    target = targets[random.integers(len(targets))]
    mode = {name: value for chance, options in _MODES if random.random() < chance for name, value in options.items()}
    if random.random() < 0.2:  # later stages must take a graph in any form
        mode["disable_passes"] = tuple(name for name in _OPTIONAL_PASSES if random.random() < 0.3)
    build = Build(cflags=_STRICT)
    if target in (*HOST, "native"):
        build = list(_HOST_BUILDS)[random.choice(len(_HOST_BUILDS), p=list(_HOST_BUILDS.values()))]
        mode |= {"threads": 2} if target != "mcu" and random.random() < 0.1 else {}
    elif target in CROSS_CLANG and random.random() < 0.3:
        build = Build(cc=CROSS_CLANG[target], cflags=_STRICT)
    return Setting(
        Options(target=target, **mode),
        build,
        with_states=random.random() < 0.25,
        quantize=random.choice(list(_QUANTIZED), p=list(_QUANTIZED.values())),
        additions=tuple(name for name in ("self_test", "remote") if random.random() < 0.1),
        is_squeezed=random.random() < 0.1,
    )


def describe(setting):
    changed = {key: value for key, value in vars(setting.options).items() if value != getattr(Options(), key)}
    return str(vars(setting) | {"options": changed})


def _checked(case, setting):
    return quantized(check_graph(case, setting.options), setting)


def run_batch(seeds, setting, tally: Counter, *, code=True, families=()):
    return run_cases((generate(seed, families) for seed in seeds), _checked, setting, tally, code=code)


def run_cases(cases, checked, setting, tally: Counter, *, code):
    """Yields what is wrong. `checked` takes a case as far as the C, and without `code` it stops there."""
    passed = []
    for case in cases:
        try:
            passed.append((case, checked(case, setting)))
        except RefusalError:
            tally["refused"] += 1
        except FindError as error:
            yield Find(error, case, setting)
        tally["graphs"] += 1
    tally["against onnxruntime"] += sum(optimized.has_oracle for _, optimized in passed)
    if code and passed:
        yield from bisected(passed, setting)
        tally[f"on {setting.options.target}"] += len(passed)
        tally["quantised"] += sum(optimized.is_quantized for _, optimized in passed)
        tally["sanitized"] += len(passed) * setting.build.sanitize


def bisected(pairs, setting):
    """The first graph that fails alone, or else the batch."""
    try:
        check_code([optimized for _, optimized in pairs], setting)
    except FindError as error:
        halves = (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]) if len(pairs) > 1 else ()
        smaller = next((find for half in halves for find in bisected(half, setting)), None)
        yield smaller or Find(error, None if halves else pairs[0][0], setting)


def shrunk(find, checked=_checked, shrink=shrink):
    """`checked` takes a case as far as the C, and `shrink` makes it small."""
    errors = [find.error]
    in_code = find.error.stage.split()[0] in ("generating", "building", "running", "C")

    def fails(case):
        try:
            optimized = checked(case, find.setting)
            if in_code:
                check_code([optimized], find.setting)
        except FindError as error:
            errors.extend([error] * (error.stage == find.error.stage))
            return error.stage == find.error.stage
        return False

    case = find.case and shrink(find.case, fails)
    return replace(find, case=case, error=errors[-1])
