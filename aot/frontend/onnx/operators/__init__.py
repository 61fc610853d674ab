"""ONNX's operators, a family to a file. Every file here is imported, and registers its builders."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
