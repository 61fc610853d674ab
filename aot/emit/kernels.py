"""Renders a kernel's template."""

import itertools
import re
from collections.abc import Callable, Mapping
from functools import partial

import jinja2

from aot.emit.blocks import address, block_text
from aot.emit.expressions import c_literal, c_type
from aot.lowering.microkernels.routines import Job
from aot.lowering.program import Call, Template
from aot.resources import TEMPLATES
from aot.targets import Target

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
    optimized=False,  # folding constants costs more than it saves in one run
)
ENVIRONMENT.filters.update(c_type=c_type, c_literal=c_literal, address=address)

_TEXT_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/')


def indent(code: str) -> str:
    """Indents C by its braces, so that templates can be indented for their own structure."""
    lines, depth = [], 0
    for line in map(str.strip, code.splitlines()):
        flush = not line or line.startswith("#")
        lines.append(line if flush else "    " * (depth - line.startswith("}")) + line)
        if "{" in line or "}" in line:
            bare = _TEXT_OR_COMMENT.sub("", line)
            depth += bare.count("{") - bare.count("}")
    return "\n".join(lines)


def routine_body(body: Template) -> str:
    text = ENVIRONMENT.get_template(body.file).render(vars(body))
    return indent("\n".join(filter(str.strip, text.splitlines())))


def kernel_body(call: Call, target: Target, invoke: Callable[[Job, Mapping[str, object]], str]) -> str:
    """The statements of a call's C function.

    In a template, `c(block)` writes out a block of assignments, and `invoke(job, arguments)` calls a routine.
    """
    assert call.template
    file, parameters = call.template.file, vars(call.template)
    template = ENVIRONMENT.get_template(f"kernels/{file}")
    names = itertools.count()
    text = template.render(
        {**call.operands, **parameters}, target=target, invoke=invoke, c=partial(block_text, names=names, target=target)
    )
    unused = [f"(void){name};" for name in call.operands if not re.search(rf"\b{name}\b", text)]
    return indent("\n".join([*unused, *filter(str.strip, text.splitlines())]))
