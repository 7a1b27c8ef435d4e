"""A result folder has one writer at a time, and is always the old result or the new one, whole."""

import dataclasses
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import gpucvi
from gpucvi._runtime import files
from gpucvi.io import staging
from gpucvi.io.folder import FolderError, ResultFolder, read_files

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "selection_format_1"
OLD = {"labels.csv": b"old labels", "only_old.csv": b"old"}
NEW = {"labels.csv": b"new labels", "only_new.csv": b"new"}
MINE = {"notes.txt": b"mine"}
STEPS = "replace", "symlink", "link", "unlink", "rmdir", "mkdir", "fsync"

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def write(folder, contents, force=True):
    run = contents["labels.csv"].decode()
    record = {"format_version": 1, "command": "select"}
    ResultFolder(folder, contents, run, force).write(contents, record)


def visible(folder):
    """Return what another program finds in the folder."""
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*") if file.exists()}


def is_tidy(folder):
    return not any(file.is_symlink() or file.name[0] == "." for file in folder.iterdir())


def stop_at(patch, moment, stop):
    """Call `stop` just after the change to the disk that has the number `moment`."""
    steps = itertools.count()
    for name in STEPS:

        def step(*arguments, real=getattr(os, name), **options):  # noqa: B008
            real(*arguments, **options)
            if next(steps) == moment:
                stop()

        patch.setattr(os, name, step)


def write_until_killed(folder, moment):
    stop_at(pytest.MonkeyPatch(), moment, lambda: os.kill(os.getpid(), signal.SIGKILL))
    write(folder, NEW)


def is_killed(folder, moment):
    child = multiprocessing.get_context("fork").Process(
        target=write_until_killed, args=(folder, moment)
    )
    child.start()
    child.join(60)
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@pytest.fixture(params=["links", "no hard links", "no links"])
def has_links(request, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    if request.param != "links":
        monkeypatch.setattr(os, "link" if request.param == "no hard links" else "symlink", refuse)
    return request.param != "no links"


def prepare(folder, contents):
    folder.mkdir()
    (folder / "notes.txt").write_bytes(MINE["notes.txt"])
    if contents:
        write(folder, contents)
    return visible(folder)


@needs_fork
@pytest.mark.parametrize("earlier", [OLD, {}], ids=["overwritten", "first"])
def test_sigkill_at_any_step_leaves_one_whole_result(tmp_path, has_links, earlier):
    new, found = prepare(tmp_path / "new", NEW), []
    for moment in itertools.count():
        old = prepare(folder := tmp_path / str(moment), earlier)
        if not is_killed(folder, moment):
            break
        seen = visible(folder)
        try:
            (labels,) = read_files(folder, "select", ("labels.csv",))
        except ValueError:
            labels = None
        assert labels in (old.get("labels.csv"), NEW["labels.csv"])
        found.append(whole := new if labels == NEW["labels.csv"] else old)
        assert seen == whole if has_links else MINE.items() <= seen.items() <= whole.items()
        with staging.sole_writer(folder):
            assert visible(folder) == whole
        assert is_tidy(folder)
    assert (found[0], found[-1]) == (old, new)


@needs_fork
def test_a_killed_write_can_be_repeated_without_force(tmp_path, has_links):
    new = prepare(tmp_path / "new", NEW)
    for moment in itertools.count():
        prepare(folder := tmp_path / str(moment), {})
        if not is_killed(folder, moment):
            break
        write(folder, NEW, force=False)
        assert visible(folder) == new
        assert is_tidy(folder)


def test_ctrl_c_at_any_step_leaves_one_whole_result_and_nothing_else(tmp_path, has_links):
    def interrupt():
        raise KeyboardInterrupt

    new, found = prepare(tmp_path / "new", NEW), []
    for moment in itertools.count():
        old = prepare(folder := tmp_path / str(moment), OLD)
        with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
            stop_at(patch, moment, interrupt)
            write(folder, NEW)
            break
        found.append(visible(folder))
        assert found[-1] in (old, new)
        assert is_tidy(folder)
    assert (found[0], found[-1]) == (old, new)


@pytest.mark.parametrize("kind", ["threads", pytest.param("processes", marks=needs_fork)])
def test_of_several_writers_to_a_new_folder_one_succeeds(tmp_path, kind):
    best = gpucvi.load(FORMAT_1)
    context = multiprocessing.get_context("fork" if kind == "processes" else None)
    start = context.Process if kind == "processes" else threading.Thread

    def save(folder, name, barrier, outcomes):
        barrier.wait(60)
        try:
            dataclasses.replace(best, name=name).save(folder)
        except ValueError as error:
            name = "refused" if "force=True" in str(error) else str(error)
        finally:
            outcomes.put(name)

    for attempt in range(5):
        folder, barrier, outcomes = tmp_path / str(attempt), context.Barrier(3), context.Queue()
        writers = [start(target=save, args=(folder, name, barrier, outcomes)) for name in "abc"]
        for writer in writers:
            writer.start()
        found = sorted(outcomes.get(timeout=60) for _ in writers)
        for writer in writers:
            writer.join()
        assert found == [gpucvi.load(folder).name, "refused", "refused"]
        assert is_tidy(folder)


def test_a_writer_that_waits_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_PATIENCE", 0)
    with staging.sole_writer(tmp_path), pytest.raises(FolderError, match="Another program"):
        write(tmp_path, NEW)
    assert list(tmp_path.iterdir()) == []


def test_a_result_that_is_overwritten_while_it_is_read(tmp_path, monkeypatch):
    write(tmp_path, OLD)

    def read_and_overwrite(file, read=Path.read_bytes):
        content = read(file)
        monkeypatch.undo()
        write(tmp_path, NEW)
        return content

    monkeypatch.setattr(Path, "read_bytes", read_and_overwrite)
    assert read_files(tmp_path, "select", ("labels.csv",)) == [NEW["labels.csv"]]


@pytest.mark.parametrize("path", [".", "../link"])
def test_the_folder_itself_stays_in_place(tmp_path, monkeypatch, path):
    """As a mount point must."""
    new = prepare(tmp_path / "new", NEW)
    prepare(folder := tmp_path / "out", OLD)
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    before = folder.stat(), tmp_path.stat().st_mtime_ns
    write(Path(path), NEW)
    assert visible(folder) == new
    assert os.path.samestat(folder.stat(), before[0])
    assert tmp_path.stat().st_mtime_ns == before[1]  # nothing was made beside it


def test_a_staging_folder_that_points_elsewhere_moves_nothing(tmp_path):
    prepare(tmp_path / "other", {})
    (tmp_path / "out/.gpucvi-staging").mkdir(parents=True)
    (tmp_path / "out/.gpucvi-staging/current").symlink_to(tmp_path / "other")
    write(tmp_path / "out", NEW)
    assert visible(tmp_path / "other") == MINE
    assert is_tidy(tmp_path / "out")


def test_a_mix_of_two_results_is_not_loaded(tmp_path):
    dataclasses.replace(gpucvi.load(FORMAT_1), name="other").save(tmp_path)
    shutil.copy(FORMAT_1 / "selection.json", tmp_path)
    with pytest.raises(ValueError, match=r"not the one that result\.json lists"):
        gpucvi.load(tmp_path)


def test_a_single_file_is_written_though_another_writer_clears_up(tmp_path, monkeypatch):
    def clear_up(_):
        monkeypatch.undo()
        files.remove_partials(tmp_path)

    monkeypatch.setattr(os, "fsync", clear_up)
    files.replace_file(tmp_path / "report.html", b"page")
    assert visible(tmp_path) == {"report.html": b"page"}
    assert is_tidy(tmp_path)
