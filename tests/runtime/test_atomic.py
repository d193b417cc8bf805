import os
import threading

import pytest

from sapwood.runtime.atomic import replacing


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out"])


def test_a_link_is_followed_and_the_mode_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("name", "error"), [("absent/out", FileNotFoundError), ("folder", IsADirectoryError)]
)
def test_an_error_names_the_users_path(name, error, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(error) as raised, replacing(tmp_path / name):
        pass
    assert (raised.value.filename, os.listdir(tmp_path)) == (str(tmp_path / name), ["folder"])


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    pipe, read = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as scratch:
        scratch.write_text("new")
    reader.join(60)
    assert (read, pipe.is_fifo()) == (["new"], True)
