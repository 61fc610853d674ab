"""Says which operators aotc lacks, and what to do about each kind."""

import re
from collections.abc import Sequence

from aot.errors import CompileError
from aot.frontend.tflite.records import OperatorRecord
from aot.frontend.tflite.registry import CUSTOM_OPERATORS, OPERATORS
from aot.options import Options

_ACCELERATORS = {
    "ethos-u": "Arm's Ethos-U",
    "edgetpu-custom-op": "the Edge TPU",
    "Neutron(Graph|Op)": "NXP's Neutron",
    "vsi-npu": "VeriSilicon's NPU",
    "DISPATCH_OP": "a vendor's NPU",
    r"XC_\w+": "XMOS's xcore.ai",
}
"""By the custom code that their compilers write."""
_MOST_LISTED = 10


def is_supported(record: OperatorRecord) -> bool:
    return record.name in OPERATORS and record.is_custom == (record.name in CUSTOM_OPERATORS)


def check_supported(operators: Sequence[OperatorRecord], options: Options) -> None:
    """One line for all that are missing."""
    first_uses: dict[str, OperatorRecord] = {}
    for record in operators:
        if not is_supported(record) and record.name not in options.custom_ops:
            first_uses.setdefault(record.name, record)
    for name, record in first_uses.items():
        for code, accelerator in _ACCELERATORS.items():
            if re.fullmatch(code, name):
                problem = f"the model was compiled for {accelerator}, and aotc generates code for the CPU alone"
                raise CompileError(f"{record.label}: {problem}; give it the file from before that compilation")
    if not first_uses:
        return
    listed = [_described(record) for record in first_uses.values()]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED} more"]
    advice = "`aotc ops` lists what is supported. Cut the graph with --outputs, or bind a C function with --custom-op"
    if any(name.startswith("Flex") for name in first_uses):
        advice += ". Flex operators need all of TensorFlow, so convert without SELECT_TF_OPS"
    raise CompileError(f"unsupported operators: {', '.join(listed)}; {advice}")


def _described(record: OperatorRecord) -> str:
    computed = [tensor.name for tensor in record.inputs if tensor and tensor.data is None]
    return f"{record.label} (it reads {computed[0]!r})" if computed else record.label
