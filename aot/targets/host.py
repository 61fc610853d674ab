"""The CPU of this machine."""

from importlib import import_module
from pathlib import Path

_CPUINFO = Path("/proc/cpuinfo")
# numpy's names where Linux has others. Every CPU with AVX2 has the scalar extensions that came with it.
_IN_LINUX = {"AVX2": ("avx2", "bmi1", "bmi2", "abm", "movbe"), "FMA3": ("fma",), "AVX512VNNI": ("avx512_vnni",)}


def host_features() -> set[str]:
    """The instruction set extensions, as Linux names them."""
    return set(_CPUINFO.read_text().split()) if _CPUINFO.exists() else features_from_numpy()


def features_from_numpy() -> set[str]:
    found = import_module("numpy._core._multiarray_umath").__cpu_features__
    return {name for feature in found if found[feature] for name in _IN_LINUX.get(feature, [feature.lower()])}
