import errno
from pathlib import Path

import pytest

from aot import CompileError
from aot.outputs import write_together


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
