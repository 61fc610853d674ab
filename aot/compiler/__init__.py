from aot.compiler.compilation import Compilation, without_numpy_warnings
from aot.compiler.journal import Progress, Stage, silent
from aot.compiler.pipeline import ModelSource, compile_graph, compile_model, regenerated, with_signal_lengths

__all__ = [
    "Compilation",
    "ModelSource",
    "Progress",
    "Stage",
    "compile_graph",
    "compile_model",
    "regenerated",
    "silent",
    "with_signal_lengths",
    "without_numpy_warnings",
]
