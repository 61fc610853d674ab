"""Runs the installed `aotc` command, and others beside it."""

import os
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIGITS = ROOT / "examples/digits/digits.onnx"
DIGITS_INT8 = ROOT / "examples/int8/digits_int8.onnx"
DIGITS_TFLITE = ROOT / "examples/tflite/digits.tflite"
BEEP = ROOT / "examples/streaming/beep.onnx"
SCRIPTS = Path(sysconfig.get_path("scripts"))


def run(*words, status=0, cwd=None, env=None, **settings):
    """Asserts the exit status, with the scripts of this Python first on the PATH."""
    environment = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=1200, **settings
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def aotc(*words, **settings):
    done = run(SCRIPTS / "aotc", *words, **settings)
    assert "Traceback" not in done.stderr
    return done
