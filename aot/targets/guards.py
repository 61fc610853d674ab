"""What generated code needs of the C compiler's flags, as conditions for the preprocessor."""

from dataclasses import dataclass

FLOATS = r"\b(float|double|aot_vf)\b"
_ASSEMBLY = r"__asm__"
_IS_MSVC = "(defined(_MSC_VER) && !defined(__clang__))"
"""It has no macro for FMA, F16C or VNNI, and takes their intrinsics under any /arch."""


@dataclass(frozen=True)
class Guard:
    condition: str
    feature: str
    """What the condition tests for, as the #error names it."""
    flags: str
    """What makes it true."""
    fallback: str = ""
    """A target that does without the feature."""
    needed_by: str = ""
    """A regular expression that finds the code that needs it. Empty for all code."""


def _msvc(flag: str, arch: str) -> str:
    return f"{flag} (MSVC: /arch:{arch})"


AVX2 = Guard(
    f"defined(__AVX2__) && (defined(__FMA__) || {_IS_MSVC})", "AVX2 and FMA", _msvc("-march=x86-64-v3", "AVX2")
)
F16C = Guard(f"defined(__F16C__) || {_IS_MSVC}", "F16C", "-march=x86-64-v3", needed_by=r"_mm256_cvt(ph_ps|ps_ph)")
AVX512 = Guard(
    "defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)",
    "AVX-512",
    _msvc("-march=x86-64-v4", "AVX512"),
)
VNNI = Guard(f"defined(__AVX512VNNI__) || {_IS_MSVC}", "VNNI", "-mavx512vnni")
AVX_VNNI = Guard(f"defined(__AVXVNNI__) || {_IS_MSVC}", "AVX-VNNI", "-mavxvnni", "x86-64-v3")
RV32 = Guard("defined(__riscv) && __riscv_xlen == 32", "a 32-bit RISC-V core", "-march=rv32imc -mabi=ilp32", "mcu")
ARMV7 = Guard("defined(__arm__) && defined(__ARM_NEON)", "32-bit Arm with NEON", "-march=armv7-a -mfpu=neon", "generic")
RVV = (
    Guard("defined(__riscv_v) && __riscv_xlen == 64", "RV64 with vectors", "-march=rv64gcv", "generic"),
    Guard("__riscv_v_intrinsic >= 12000", "the standard vector intrinsics", "clang 19 or later", "generic"),
)
WASM = Guard("defined(__wasm_simd128__)", "WebAssembly's SIMD", "-msimd128", "generic")
# Before version 19, clang on bare metal assumes no unaligned access even where the core has it.
_UNALIGNED = Guard(
    "defined(__ARM_FEATURE_UNALIGNED) || (defined(__clang__) && __clang_major__ < 19 && !defined(__ARMCC_VERSION))",
    "loads from any address",
    "-munaligned-access",
    "cortex-m3",
    rf"(?s)^(?=.*\bu?int(8|16)_t\b).*{_ASSEMBLY}",
)
# With -frwpi, r9 points to static data. An interrupt would find it wrong while assembly has borrowed it.
_R9 = Guard("!defined(__ARM_RWPI)", "r9", "-fno-rwpi", "cortex-m3", r"\bpush \{[^}]*\br9\b")


def aarch64(flag: str, *, dotprod: bool) -> tuple[Guard, ...]:
    core = Guard("defined(__aarch64__)", "AArch64", flag)
    return (core, Guard("defined(__ARM_FEATURE_DOTPROD)", "the dot product", flag, "armv8-a")) if dotprod else (core,)


def cortex_m(
    name: str, flags: str, *, thumb2: bool, dsp: bool, fpu: bool, helium: bool, float_helium: bool
) -> tuple[Guard, ...]:
    """The first that fails is the one that is reported, so each comes after those that it builds on."""
    guards = [
        Guard("defined(__GNUC__)", "GNU inline assembly", "gcc, clang or armclang", "mcu", _ASSEMBLY),
        Guard("defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'", "a Cortex-M", flags, "mcu"),
    ]
    if thumb2:
        guards.append(Guard("__ARM_ARCH_ISA_THUMB >= 2", "Thumb-2", flags, "cortex-m0", _ASSEMBLY))
    if dsp:
        guards.append(Guard("defined(__ARM_FEATURE_DSP)", "the DSP extension", flags, "cortex-m3"))
        guards.append(_UNALIGNED)
    if fpu:
        guards.append(Guard("defined(__ARM_FEATURE_FMA)", "the FPU", flags, f"{name}+nofp", FLOATS))
    if dsp or fpu:
        guards.append(_R9)
    if helium:
        guards.append(Guard("defined(__ARM_FEATURE_MVE)", "Helium", flags, f"{name}+nomve"))
    if float_helium:
        guards.append(Guard("__ARM_FEATURE_MVE >= 3", "Helium's floats", flags, f"{name}+nomve.fp", FLOATS))
    return tuple(guards)
