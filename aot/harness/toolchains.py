"""What builds and runs each target's code on this machine."""

import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aot.errors import CompileError, UsageError
from aot.resources import RUNTIME_C
from aot.targets import Target
from aot.targets.host import host_features

BOARDS = RUNTIME_C / "boards"
_MOST_LINES_QUOTED = 25
_WASI = "--target=wasm32-wasi"
_PACKAGES = {
    "cc": "gcc",
    "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
    "arm-none-eabi-objdump": "binutils-arm-none-eabi",
    "riscv64-unknown-elf-gcc": "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    "arm-linux-gnueabihf-gcc": "gcc-arm-linux-gnueabihf libc6-dev-armhf-cross",
    "clang-19": "clang-19 lld-19 gcc-riscv64-linux-gnu libc6-dev-riscv64-cross",
    "qemu-system-arm": "qemu-system-arm",
    "qemu-system-riscv32": "qemu-system-misc",
    "qemu-aarch64": "qemu-user",
    "qemu-arm": "qemu-user",
    "qemu-riscv64": "qemu-user",
    "node": "nodejs",
    "gcc": "gcc",
    "clang": "clang",
}
_WASI_PACKAGES = "lld wasi-libc libclang-rt-dev-wasm32"
_MISSING_LIBRARY = re.compile(
    r"(rdimon|picolibc)\.specs|(math|stdint|string)\.h(: No such|' file not found)|bits/[\w-]+\.h' file not found"
    r"|cannot open \S*(crt\w*\.o|libclang_rt)|invalid linker name|wasm-ld\S* doesn't exist"
)

_BARE_METAL = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none", "-semihosting")
_ROOMY_MICROBIT = ("-global", f"nrf51-soc.flash-size={16 << 20}", "-global", f"nrf51-soc.sram-size={16 << 20}")
_ICOUNT_SHIFT = 7
"""An instruction takes 2**7 emulated nanoseconds, so that every board's timer ticks at least twice in it."""
_CORTEX_M = {  # QEMU's machine, its linker script, and its clock in MHz
    "cortex-m0": (("microbit", *_ROOMY_MICROBIT), "microbit.ld", 16),
    "cortex-m0plus": (("microbit", *_ROOMY_MICROBIT), "microbit.ld", 16),
    "cortex-m3": (("mps2-an385",), "mps2-an385.ld", 25),
    "cortex-m4": (("mps2-an386",), "mps2-an385.ld", 25),
    "cortex-m7": (("mps2-an500",), "mps2-an500.ld", 25),
    "cortex-m33": (("mps2-an505",), "mps2-an505.ld", 20),
    "cortex-m55": (("mps3-an547",), "mps3-an547.ld", 32),
    "cortex-m85": (("mps3-an547",), "mps3-an547.ld", 32),
}


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    compiler: tuple[str, ...]
    last_flags: tuple[str, ...] = ()
    """For the model's C. They follow all others, as clang lets a later -O undo them."""
    link_flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()
    """The command that runs the program named after it. Empty where this machine runs it."""
    machine: str = "this machine"
    clock: str = "clock_posix.c"
    ticks_per_unit: float = 1.0
    """Of that clock, in a nanosecond on this machine or in an instruction under an emulator."""
    has_openmp: bool = True

    @property
    def counts_instructions(self) -> bool:
        return self.clock != "clock_posix.c"


def toolchain_for(target: Target) -> Toolchain:
    return _TOOLCHAINS.get(target.family, _host)(target)


def _host(target: Target) -> Toolchain:
    return Toolchain(compiler=host_compiler())


def _cortex_m(target: Target) -> Toolchain:
    machine, script, megahertz = _CORTEX_M[target.name.split("+")[0]]
    start_up = (str(BOARDS / "cortex_m.c"), "-nostartfiles", "--specs=rdimon.specs")
    return Toolchain(
        compiler=("arm-none-eabi-gcc",),
        link_flags=(*start_up, f"-L{BOARDS}", f"-T{script}", "-Wl,--gc-sections"),
        emulator=("qemu-system-arm", "-M", *machine, *_BARE_METAL, "-icount", f"shift={_ICOUNT_SHIFT}", "-kernel"),
        machine=f"QEMU's {machine[0]}",
        clock="clock_systick.c",
        ticks_per_unit=megahertz * 2**_ICOUNT_SHIFT / 1000,
        has_openmp=False,
    )


def _rv32(target: Target) -> Toolchain:
    return Toolchain(
        compiler=("riscv64-unknown-elf-gcc", "--specs=picolibc.specs"),
        link_flags=("--oslib=semihost", "--crt0=semihost", f"-L{BOARDS}", "-Tvirt-rv32.ld"),
        emulator=("qemu-system-riscv32", "-M", "virt", "-bios", "none", *_BARE_METAL, "-icount", "0", "-kernel"),
        machine="QEMU's virt",
        clock="clock_instret.c",
        has_openmp=False,
    )


def _under_qemu_user(compiler: tuple[str, ...], qemu: str, cpu: str, *link_flags: str) -> Toolchain:
    return Toolchain(
        compiler=compiler,
        link_flags=("-static", *link_flags),
        emulator=(qemu, "-cpu", cpu),
        machine=qemu,
        clock="clock_trace.c",
    )


def _aarch64(target: Target) -> Toolchain:
    if platform.machine() in ("aarch64", "arm64", "ARM64"):
        return _host(target)
    return _under_qemu_user(("aarch64-linux-gnu-gcc",), "qemu-aarch64", "max")


def _armv7(target: Target) -> Toolchain:
    if platform.machine() == "armv7l":
        return _host(target)
    return _under_qemu_user(("arm-linux-gnueabihf-gcc",), "qemu-arm", "cortex-a9")


def _rv64(target: Target) -> Toolchain:
    """The emulated vectors are the shortest that the flags allow, and lanes that a core may spoil become NaN."""
    if platform.machine() == "riscv64":
        return _host(target)
    promised = re.search(r"zvl(\d+)b", target.flags[0])
    cpu = f"rv64,v=true,vlen={promised[1] if promised else 128},vext_spec=v1.0,rvv_ta_all_1s=true"
    clang = next(filter(shutil.which, (f"clang-{version}" for version in range(19, 30))), "clang-19")
    toolchain = _under_qemu_user((clang, "--target=riscv64-linux-gnu"), "qemu-riscv64", cpu, "-fuse-ld=lld")
    # Where clang vectorises a cast to integers itself, it uses an instruction that crashes QEMU 7.2.
    return replace(toolchain, last_flags=("-fno-tree-vectorize", "-fno-tree-slp-vectorize"), has_openmp=False)


def _wasm(target: Target) -> Toolchain:
    """Without its baseline compiler, the engine runs optimised code from the first call."""
    return Toolchain(
        compiler=("clang", _WASI),
        link_flags=(f"-Wl,-z,stack-size={2 << 20},--stack-first",),
        emulator=("node", "--no-warnings", "--no-liftoff", str(RUNTIME_C / "harness" / "wasi.mjs")),
        machine="Node.js",
        has_openmp=False,
    )


_TOOLCHAINS = {"cortex-m": _cortex_m, "rv32": _rv32, "aarch64": _aarch64, "armv7": _armv7, "rv64": _rv64, "wasm": _wasm}


def host_compiler() -> tuple[str, ...]:
    return tuple(words(os.environ.get("CC") or ("gcc" if sys.platform == "win32" else "cc"), "$CC"))


def words(text: str, option: str) -> list[str]:
    """Splits a command as a shell does. On Windows a backslash is part of a path, unless a quote follows it."""
    windows = sys.platform == "win32"
    try:
        split = shlex.split(re.sub(r'\\(?!")', "\0", text) if windows else text)
        return [word.replace("\0", "\\") for word in split]
    except ValueError as error:
        raise UsageError(f"{option} {text!r}: {error}") from None


def check_runnable(target: Target, toolchain: Toolchain) -> None:
    if toolchain.emulator:
        require_tools(toolchain.compiler[0], toolchain.emulator[0])
    elif missing := [feature for feature in target.cpu_features if feature not in host_features()]:
        problem = f"this CPU cannot run {target.name} code, as it lacks {', '.join(missing)}"
        raise CompileError(f"{problem}; use --target native here, or run this on a CPU that has them")


def require_tools(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        packages = " ".join(_PACKAGES[name] for name in missing if name in _PACKAGES)
        way_out = f"on Debian or Ubuntu: apt install {packages}" if packages else "install it, or mend --cc or $CC"
        raise CompileError(f"cannot find {' or '.join(missing)} on the PATH; {way_out}")


def run_tool(command: Sequence[str | Path], folder: Path | None = None, seconds: int | None = None) -> str:
    """Gives what the command printed. If it fails, the error quotes its complaint."""
    name = str(command[0])
    require_tools(name)
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(
            f"the model did not return within {seconds} s; if it is only slow, raise --timeout"
        ) from None
    if done.returncode == 0:
        return done.stdout
    lines = [line for line in (done.stderr + done.stdout).splitlines() if not line.endswith("has no peer")]
    lines = lines[:_MOST_LINES_QUOTED]
    packages = _WASI_PACKAGES if _WASI in command else _PACKAGES.get(name)
    if packages and _MISSING_LIBRARY.search(done.stderr):
        lines.append(f"Its C library is missing; on Debian or Ubuntu: apt install {packages}")
    if "overflowed" in done.stderr:
        lines.append("The model is too large for the emulated board; --target generic checks it on this machine")
    how = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit status {done.returncode}"
    raise CompileError("\n".join([f"{Path(name).name} failed ({how}):", *lines]))
