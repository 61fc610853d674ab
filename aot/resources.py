"""Finds the folders that a wheel keeps inside the package and a checkout keeps beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
RUNTIME_C = _ROOT / "runtime_c"
CMAKE = _ROOT / "cmake"
