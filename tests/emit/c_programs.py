"""Builds generated C into a program, as a user would."""

import subprocess

import aot
from tests.models import parse, random

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Wvla"]
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
{before}
#include "model.c"
#define CHECK(condition) if (!(condition)) return printf("failed: %s\\n", #condition), 1
int main(void) {{
{body}
return 0;
}}
"""


def affine(seed=0, count=6):
    """y = x * w + sum(x), in two steps with a tensor between them."""
    text = f"g (float[{count}] x) => (float[{count}] y) {{ s = ReduceSum(x) p = Mul(x, w) y = Add(p, s) }}"
    return parse(text, w=random(count, seed=seed))


def write(folder, model, file="model.c", **options):
    aot.compile(model, **options).write(folder / file)
    return folder / file


def tool(folder, *command):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(folder, *command):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


def run_main(folder, body, before="", flags=()):
    """What a main() prints that is built with the folder's model.c. It can CHECK(condition)."""
    (folder / "main.c").write_text(MAIN.format(before=before, body=body))
    tool(folder, "cc", *STRICT, *flags, "main.c", "-lm", "-o", "main")
    return tool(folder, folder / "main")
