import errno
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from aot import CompileError
from aot.outputs import write_together
from tests.command import BEEP, ROOT, run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a").write_text("old a")
    (tmp_path / "c").write_text("old c")
    return tmp_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_every_file_is_replaced_and_nothing_is_left_behind(folder):
    write_together({folder / name: [b"new ", name.encode()] for name in "abc"})
    assert contents(folder) == {"a": "new a", "b": "new b", "c": "new c"}


def test_a_missing_folder_is_made(tmp_path):
    write_together({tmp_path / "x" / "y" / "a": [b"new"]})
    assert (tmp_path / "x/y/a").read_text() == "new"


def test_a_link_is_written_through(folder):
    (folder / "link").symlink_to("a")
    write_together({folder / "link": [b"new"]})
    assert (folder / "link").is_symlink()
    assert (folder / "a").read_text() == "new"


def test_a_full_disk_changes_nothing(folder):
    def filling():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(CompileError, match="c: No space left on device; no file was changed"):
        write_together({folder / "a": [b"new"], folder / "c": filling()})
    assert contents(folder) == {"a": "old a", "c": "old c"}


@pytest.mark.parametrize("renames", range(1, 6))
def test_ctrl_c_after_any_rename_changes_nothing(folder, monkeypatch, renames):
    replace, done = Path.replace, []

    def interrupted(path, target):
        done.append(replace(path, target))
        if len(done) == renames:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_together({folder / name: [b"new"] for name in "abc"})
    assert contents(folder) == {"a": "old a", "c": "old c"}


def test_a_folder_in_the_way_changes_nothing(folder):
    (folder / "b").mkdir()
    with pytest.raises(CompileError, match="b: it is not a regular file"):
        write_together({folder / name: [b"new"] for name in "abc"})
    assert (folder / "a").read_text() == "old a"


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("first", range(1, 14))
def test_signals_from_any_moment_on_leave_all_old_or_all_new(folder, monkeypatch, first):
    calls = []

    def then_signal(function):
        def call(*arguments, **keywords):
            calls.append(function(*arguments, **keywords))
            if len(calls) >= first:
                signal.raise_signal(signal.SIGINT)

        return call

    with monkeypatch.context() as patch:
        for name in ("mkdir", "replace", "unlink", "rmdir"):
            patch.setattr(f"os.{name}", then_signal(getattr(os, name)))
        with pytest.raises(KeyboardInterrupt):
            write_together({folder / name: [b"new"] for name in "abc"})
    assert contents(folder) in ({"a": "old a", "c": "old c"}, dict.fromkeys("abc", "new"))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


SIGNAL_IN_MID_WRITE = """
import os, signal, sys
import aot.cli
from aot.compiler import Compilation

def chunks():
    yield b"half"
    os.kill(os.getpid(), signal.{name})
    yield b" and half"

signal.signal(signal.{name}, signal.{handler})
Compilation.files = lambda _, path: {{path.with_name("a"): [b"new"], path.with_name("c"): chunks()}}
model, output = sys.argv[1:]
{write}
"""
COMMAND = "sys.exit(aot.cli.main([model, '-o', output]))"
PYTHON = "aot.compile(model).write(output)"


def write_with_signal(folder, write, name, handler, status):
    script = SIGNAL_IN_MID_WRITE.format(write=write, name=name, handler=handler)
    run(sys.executable, "-c", script, BEEP, folder / "m.c", status=status, cwd=ROOT)
    return contents(folder)


@pytest.mark.parametrize(
    ("write", "name", "status"),
    [(COMMAND, "SIGINT", 130), (COMMAND, "SIGTERM", 130), (COMMAND, "SIGHUP", 130), (PYTHON, "SIGTERM", -15)],
)
def test_a_signal_in_mid_write_changes_nothing(folder, write, name, status):
    assert write_with_signal(folder, write, name, "SIG_DFL", status) == {"a": "old a", "c": "old c"}


def test_a_hangup_that_is_ignored_stays_ignored(folder):
    assert write_with_signal(folder, COMMAND, "SIGHUP", "SIG_IGN", 0) == {"a": "new", "c": "half and half"}


def test_any_thread_can_write(folder):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_together, {folder / "a": [b"new"]}).result()
    assert (folder / "a").read_text() == "new"
