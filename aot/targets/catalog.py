"""The named targets and their features, spelled as gcc spells them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from aot.errors import CompileError
from aot.targets import guards
from aot.targets.host import host_features
from aot.targets.target import DotProduct, Target
from aot.targets.timings import (
    CORTEX_M0,
    CORTEX_M0PLUS,
    CORTEX_M3,
    CORTEX_M4,
    CORTEX_M55,
    LIKE_CORTEX_M7,
    TYPICAL_FLASH,
    Flash,
    Timings,
)

_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
# All that each level's flag lets the C compiler use. A virtual machine may hide any of them.
_V3 = ("avx2", "fma", "bmi1", "bmi2", "f16c", "abm", "movbe")
_V4 = (*_AVX512, "avx512cd", *_V3)


def _generic(name: str, features: set[str]) -> Target:
    return Target(
        name=name,
        family="any",
        headers=("plain_loops.h",),
        libraries=("dot_products",),
        float_lanes=8,
        float_registers=7,  # each takes two of SSE's 16
        sums_in_flight=4,
        cache=256 << 10,
    )


def _x86_64_v3(name: str, features: set[str]) -> Target:
    target = Target(
        name=name,
        family="x86-64",
        flags=("-march=x86-64-v3",),
        cpu_features=_V3,
        guards=(guards.AVX2, guards.F16C),
        headers=("vector_avx2.h", "large_core.h"),
        libraries=("large_core",),
        lanes=8,
        float_lanes=8,
        registers=16,
        float_registers=16,
        dot=DotProduct(suits_depthwise=True),
        align=32,
        cache=512 << 10,
    )
    if "avxvnni" not in features:
        return target
    return _with_vnni(target, guards.AVX_VNNI, "avx_vnni", "vector_avxvnni.h")


def _x86_64_v4(name: str, features: set[str]) -> Target:
    target = Target(
        name=name,
        family="x86-64",
        flags=("-march=x86-64-v4",),
        cpu_features=_V4,
        guards=(guards.AVX512,),
        headers=("vector_avx512.h", "large_core.h"),
        libraries=("large_core",),
        lanes=16,
        float_lanes=16,
        registers=32,
        float_registers=32,
        dot=DotProduct(suits_depthwise=True),
        align=64,
        cache=1 << 20,
    )
    if "vnni" not in features:
        return target
    return _with_vnni(target, guards.VNNI, "avx512_vnni", "vector_vnni.h")


def _with_vnni(target: Target, guard: guards.Guard, cpu_feature: str, header: str) -> Target:
    return replace(
        target,
        flags=(*target.flags, guard.flags),
        cpu_features=(*target.cpu_features, cpu_feature),
        dot=DotProduct(quads="uint8", suits_depthwise=True),
        guards=(*target.guards, guard),
        headers=(header, *target.headers),
    )


def _armv8_a(name: str, features: set[str]) -> Target:
    dotprod = "dotprod" in features
    flag = "-march=armv8.2-a+dotprod" if dotprod else "-march=armv8-a"  # gcc 12 declares sdot's intrinsics for 8.2 only
    headers = ("vector_aarch64.h", "vector_neon.h", "large_core.h")
    return Target(
        name=name,
        family="aarch64",
        flags=(flag,),
        cpu_features=("asimd", "asimddp") if dotprod else ("asimd",),
        guards=guards.aarch64(flag, dotprod=dotprod),
        headers=("vector_sdot.h", *headers) if dotprod else headers,
        libraries=("large_core",),
        lanes=4,
        float_lanes=4,
        registers=32,
        float_registers=32,
        dot=DotProduct(quads="int8" if dotprod else None, planar=True),
        cache=512 << 10,
    )


def _armv7_a(name: str, features: set[str]) -> Target:
    return Target(
        name=name,
        family="armv7",
        flags=("-march=armv7-a", "-mfpu=neon"),
        cpu_features=("neon",),
        guards=(guards.ARMV7,),
        headers=("vector_armv7.h", "vector_neon.h", "vector_unfused.h", "vector_float16.h", "large_core.h"),
        libraries=("large_core",),
        lanes=4,
        float_lanes=4,
        registers=14,
        float_registers=14,
        unrolled=1,
        dot=DotProduct(planar=True),
        cache=256 << 10,
    )


def _rv64gcv(name: str, features: set[str]) -> Target:
    """A vector is a group of registers, 512 bits in all."""
    bits = 512 if "zvl512b" in features else 256 if "zvl256b" in features else 128
    flag = f"-march=rv64gcv_zvl{bits}b" if bits > 128 else "-march=rv64gcv"
    groups = 32 * bits // 512
    return Target(
        name=name,
        family="rv64",
        flags=(flag,),
        guards=guards.RVV,
        headers=("vector_rvv.h", "vector_float16.h", "large_core.h"),
        libraries=("large_core",),
        lanes=16,
        float_lanes=16,
        registers=groups,
        float_registers=groups,
        unrolled=1,
        sums_in_flight=groups // 4,
        dot=DotProduct(),
        align=64,
        cache=512 << 10,
    )


def _wasm32(name: str, features: set[str]) -> Target:
    """An engine allocates the registers. On x86-64 it has 16, and keeps one for itself."""
    return Target(
        name=name,
        family="wasm",
        flags=("-msimd128",),
        guards=(guards.WASM,),
        headers=("vector_wasm.h", "vector_unfused.h", "vector_float16.h"),
        libraries=("large_core",),
        lanes=4,
        float_lanes=4,
        registers=15,
        float_registers=15,
        unrolled=1,
        loads_first=True,
        dot=DotProduct(suits_depthwise=True),
        cache=512 << 10,
    )


def _cortex_m(
    name: str,
    features: set[str],
    *,
    fpu: bool = False,
    dsp: bool = False,
    helium: bool = False,
    timings: Timings | None = None,
    like: Timings = CORTEX_M4,
    flash: Flash | None = TYPICAL_FLASH,
) -> Target:
    """The flags say what the core has at most, and `like` is the core to tune for if it has no `timings`."""
    fpu = fpu and "nofp" not in features
    dsp = dsp and "nodsp" not in features
    helium = helium and dsp and "nomve" not in features
    float_helium = helium and fpu and "nomve.fp" not in features
    cpu = f"-mcpu={name.replace('m85', 'm55')}"  # gcc 12 has no cortex-m85, whose instruction set is the M55's
    abi = "-mfloat-abi=hard" if fpu else "-mfloat-abi=softfp" if helium else "-mfloat-abi=soft"
    thumb1 = name.startswith("cortex-m0")
    headers = {
        "vector_helium_float.h": float_helium,
        "vector_helium.h": helium,
        "arm_dsp.h": dsp,
        "arm_fpu.h": fpu,
        "rows_helium.h": helium,
        "rows_dsp.h": dsp,
        "arm_thumb1.h": thumb1,
        "arm_thumb2.h": not thumb1,
        "rows.h": True,
        "scalar_math.h": True,
    }
    integers = "helium" if helium else "dsp" if dsp else "thumb1" if thumb1 else "thumb2"
    floats = ["helium_float"] if float_helium else ["fpu"] if fpu else []
    return Target(
        name=name,
        family="cortex-m",
        flags=(cpu, "-mthumb", abi),
        guards=guards.cortex_m(
            name, f"{cpu} {abi}", thumb2=not thumb1, dsp=dsp, fpu=fpu, helium=helium, float_helium=float_helium
        ),
        headers=tuple(header for header, used in headers.items() if used),
        lanes=4 if helium else 1,
        float_lanes=4 if float_helium else 1,
        registers=8 if helium or thumb1 else 12,
        float_registers=8 if float_helium else 32 if fpu else 6,
        align=16 if helium else 8,
        libraries=(integers, *floats),
        timings=timings,
        tuning=timings or like,
        flash=flash,
    )


def _mcu(name: str, features: set[str]) -> Target:
    """Plain C for a small scalar core of any make, with about the registers of a Cortex-M3."""
    return Target(name=name, family="mcu", libraries=("thumb2",), align=8)


def _rv32imc(name: str, features: set[str]) -> Target:
    return Target(
        name=name,
        family="rv32",
        flags=("-march=rv32imc", "-mabi=ilp32"),
        guards=(guards.RV32,),
        libraries=("risc_v",),
        headers=("rows.h", "scalar_math.h"),
        registers=24,
        float_registers=6,
        align=8,
    )


_helium = partial(_cortex_m, fpu=True, dsp=True, helium=True, flash=None)
_HELIUM_FEATURES = ("nofp", "nodsp", "nomve", "nomve.fp")
_CATALOG: dict[str, tuple[Callable[[str, set[str]], Target], tuple[str, ...]]] = {
    "generic": (_generic, ()),
    "x86-64-v3": (_x86_64_v3, ("avxvnni",)),
    "x86-64-v4": (_x86_64_v4, ("vnni",)),
    "armv8-a": (_armv8_a, ("dotprod",)),
    "armv7-a": (_armv7_a, ()),
    "rv64gcv": (_rv64gcv, ("zvl256b", "zvl512b")),
    "wasm32": (_wasm32, ()),
    "cortex-m0": (partial(_cortex_m, timings=CORTEX_M0), ()),
    "cortex-m0plus": (partial(_cortex_m, timings=CORTEX_M0PLUS), ()),
    "cortex-m3": (partial(_cortex_m, timings=CORTEX_M3), ()),
    "cortex-m4": (partial(_cortex_m, fpu=True, dsp=True, timings=CORTEX_M4), ("nofp",)),
    "cortex-m7": (partial(_cortex_m, fpu=True, dsp=True, like=LIKE_CORTEX_M7, flash=None), ("nofp",)),
    "cortex-m33": (partial(_cortex_m, fpu=True, dsp=True), ("nofp", "nodsp")),
    "cortex-m55": (partial(_helium, timings=CORTEX_M55), _HELIUM_FEATURES),
    "cortex-m85": (partial(_helium, like=CORTEX_M55), _HELIUM_FEATURES),
    "rv32imc": (_rv32imc, ()),
    "mcu": (_mcu, ()),
}
TARGET_NAMES = ("native", *_CATALOG)


def resolve_target(name: str) -> Target:
    if name == "native":
        x86 = ("x86-64-v4+vnni", "x86-64-v4", "x86-64-v3+avxvnni", "x86-64-v3")
        best_first = (*x86, "armv8-a+dotprod", "armv8-a", "armv7-a", "generic")
        features = host_features()
        return next(target for target in map(resolve_target, best_first) if features.issuperset(target.cpu_features))
    base, *asked = name.split("+")
    if base not in _CATALOG:
        raise CompileError(f"unknown target {name!r}; choose one of {', '.join(TARGET_NAMES)}")
    make, offered = _CATALOG[base]
    if unknown := [feature for feature in asked if feature not in offered]:
        choices = ", ".join(f"+{feature}" for feature in offered) or "none"
        raise CompileError(f"target {base} has no feature +{unknown[0]}; its features are: {choices}")
    return make(name, set(asked))
