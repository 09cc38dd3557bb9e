"""Kills, full disks and concurrent readers: every one must meet a whole commit."""

import errno
import itertools
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from store import toy_run as toy

from remcmpi.errors import InputError
from remcmpi.store.folder import RunReader, RunWriter


@contextmanager
def writing_process(folder, kind, seed):
    command = [sys.executable, toy.__file__, folder, kind, str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "writing\n"
            yield
            assert process.poll() is None
        finally:
            process.kill()


def assert_recovers(folder, kind):
    """Resume, and find the right rows and no file that an undisturbed run would lack."""
    with toy.start_or_resume(folder, kind) as writer:
        length = writer.length
        assert toy.published_length(folder) == length
        assert len(list(folder.glob("frozen/*"))) <= 1
        chunks = [*folder.glob("samples.zarr/x/c.*"), *folder.glob("segments/chunk-*")]
        assert len(chunks) == -(-length // toy.CHUNK_ROWS)
        toy.advance(writer, 2)
    assert toy.checked_length(folder) == length + 2
    assert toy.contents(folder).items() > toy.FILES.items()
    assert not (folder / ".remcmpi-scratch").exists()


def test_kill_at_random_moments(folder, kind):
    for seed, delay in enumerate(np.random.default_rng(0).uniform(0, 0.15, 3)):
        with writing_process(folder, kind, seed):
            time.sleep(delay)
        assert not RunReader(folder).running
        assert toy.published_length(folder) <= toy.checked_length(folder)
    assert_recovers(folder, kind)


def test_reading_and_a_second_writer_during_a_run(folder, kind):
    with writing_process(folder, kind, 0):
        assert RunReader(folder).running
        for second in RunWriter.reopen, lambda folder: toy.start(folder, kind):
            with pytest.raises(InputError, match="another job"):
                second(folder)
        lengths = []
        while len(set(lengths)) < 10:
            published = toy.published_length(folder)
            lengths.append(toy.checked_length(folder))
            assert published <= lengths[-1]
    assert lengths == sorted(lengths)


def test_a_kill_at_every_step(folder, kind, monkeypatch):
    """A kill leaves the folder as it is at that moment, so a copy before each rename stands for one."""
    copies = []

    def copy_then_replace(source, target, replace=os.replace):
        copies.append(shutil.copytree(folder, folder.with_name(str(len(copies)))))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_then_replace)
        toy.start(folder, kind, 8, 9).close()
    lengths = []
    for copy in copies:
        if (copy / "run.json").exists():
            lengths.append(toy.checked_length(copy))
            assert toy.published_length(copy) <= lengths[-1]
        assert_recovers(copy, kind)
    assert lengths == sorted(lengths)
    assert set(lengths) == {0, 8, 17}


def test_a_full_disk_at_every_step(tmp_path, kind, monkeypatch):
    toy.start(tmp_path / "before", kind, 8).close()
    outcomes = set()
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "before", tmp_path / str(step))
        calls = itertools.count()

        def fsync(descriptor, calls=calls, step=step):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")

        with RunWriter.reopen(folder) as writer, monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                toy.advance(writer, 7)
                break
            except OSError as error:
                assert error.errno == errno.ENOSPC
            with pytest.raises(RuntimeError, match="reopen"):
                toy.advance(writer, 7)
        outcomes.add(toy.checked_length(folder))
        assert_recovers(folder, kind)
    assert outcomes == {8, 15}


def test_a_write_that_the_system_cuts_short(folder, kind):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with toy.start(folder, kind, 8) as writer:
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                toy.advance(writer, 7)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert toy.checked_length(folder) == 8
    assert_recovers(folder, kind)


def test_all_that_a_checkpoint_counts_on_is_synced_before_it(folder, kind, monkeypatch):
    synced, unsynced_directories, checkpoints = set(), set(), []

    def fsync(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        unsynced_directories.discard(os.fstat(descriptor).st_ino)

    def replace(source, target, replace=os.replace):
        synced.remove(source.stat().st_ino)
        if target.name == "checkpoint.npz":
            checkpoints.append(set(unsynced_directories))
        replace(source, target)
        unsynced_directories.add(target.parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "replace", replace)
    toy.start(folder, kind, 8, 9).close()
    assert checkpoints == [set()] * 3
    assert not unsynced_directories
