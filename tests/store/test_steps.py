"""A kill, or a full disk, at every step of sealing, compressing, converting, checkpointing and archiving."""

import errno
import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count

import pytest

import nest_fast as nest
from nest_fast import _core
from nest_fast.store.archive import archive
from tests.runtime.figures import done, host, job, jobs, number_of
from tests.store.test_segments import unpacked

TAKE_ROOM = ("write", "fdatasync", "fsync", "mkdir", "link", "rename", "replace")
JOBS = jobs(nest)


class Story:
    """Jobs in one file, then in segments, which are archived on another file system and put back."""

    def __init__(self, folder):
        self.folder, self.log, self.archive = folder, folder / "run.jsonl", folder / "old"
        self.acknowledged, self.effects, self.identities = b"", [], set()

    def work(self, scope):
        self.effects.append(number_of(scope))
        return {}

    def run(self, numbers, **options):
        with nest.Machine(JOBS, store=self.log, resume=True, controllers=host(nest, self.work), **options) as machine:
            for number in numbers:
                if not machine.log.select(key=f"k{number}"):
                    machine.settle([job(number)])
                self.acknowledged = machine.log.to_jsonl()
                self.identities.add(machine.store.identity)
        return machine.log

    def tell(self):
        self.run([0])
        self.run([1, 2], segment_bytes=500)
        archive(_core, self.log, self.archive)

    def check_without_the_archive(self):
        """On a copy, every job is given again, and none that was acknowledged is done again."""
        if self.log.is_dir() and nest.read_log(self.log).start:
            twin = Story(shutil.copytree(self.folder, self.folder.with_suffix(".twin")))
            with nest.Machine.resume(twin.log, JOBS, controllers=host(nest, twin.work)) as machine:
                machine.feed(map(job, range(4)))
            assert twin.effects == [3]

    def check(self):
        """Whatever happened, finish the story."""
        self.check_without_the_archive()
        for path in self.archive.glob("*.jsonl.zst"):
            shutil.copy2(path, self.log)
        acknowledged, called = self.acknowledged, len(self.effects)
        if acknowledged:
            assert nest.read_log(self.log).to_jsonl().startswith(acknowledged)
        log = self.run(range(4), segment_bytes=500)
        assert log.to_jsonl().startswith(acknowledged)
        assert unpacked(self.log, program=False) == (whole := log.to_jsonl())
        assert len(set(self.effects)) == len(self.effects)
        assert {f"k{number}" for number in self.effects[called:]} <= set(done(log))
        assert len(self.identities) == 1
        archive(_core, self.log, self.archive)
        assert unpacked(self.archive, program=False) + unpacked(self.log, program=False) == whole


@pytest.fixture
def steps(monkeypatch, eagerly):
    """Call a function before each change to the disk."""
    monkeypatch.setattr("nest_fast.store.packing.start_helper", lambda *_, **__: None)  # so that steps keep one order
    monkeypatch.setattr("nest_fast.store.checkpoints.start_helper", lambda work, *_, **__: work())
    monkeypatch.setattr("nest_fast.store.packing.FRAME_BYTES", 400)
    monkeypatch.setattr("nest_fast.store.sinks.PACKED_AT_CLOSE_BYTES", 1)
    monkeypatch.setattr(os, "fdatasync", lambda _: None, raising=False)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rename = os.rename

    def across_file_systems(source, target):
        if os.path.basename(os.path.dirname(target)) == "old":
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", across_file_systems)

    @contextmanager
    def watched(before):
        busy = []

        def step(name, call):
            def stepped(*arguments, **options):
                if not busy:
                    busy.append(name)
                    try:
                        before(name)
                    finally:
                        busy.clear()
                return call(*arguments, **options)

            return stepped

        with monkeypatch.context() as patch:
            for name in (*TAKE_ROOM, "unlink", "ftruncate"):
                patch.setattr(os, name, step(name, getattr(os, name)))
            yield

    return watched


def test_a_kill_at_every_step(tmp_path, steps):
    story, killed, last = Story(tmp_path / "live"), [], []
    story.folder.mkdir()

    def kill(_):
        state = [sorted((path, path.stat().st_size) for path in story.folder.rglob("*")), story.effects[:]]
        if state != last:
            last[:] = state
            killed.append(left := Story(shutil.copytree(story.folder, tmp_path / str(len(killed)))))
            left.acknowledged, left.effects, left.identities = story.acknowledged, story.effects[:], {*story.identities}

    with steps(kill):
        story.tell()
    assert len(killed) > 60
    assert any(not left.log.exists() and left.acknowledged for left in killed)  # in the midst of the conversion
    for left in killed:
        left.check()


def test_a_full_disk_at_every_step(tmp_path, steps):
    for room in count():
        story, taken = Story(tmp_path / str(room)), count()
        story.folder.mkdir()

        def fill(name, room=room, taken=taken):
            if name in TAKE_ROOM and next(taken) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with steps(fill), suppress(nest.Defect, nest.UsageError):
            story.tell()
        is_last = next(taken) <= room
        story.check()
        if is_last:
            break
    assert room > 100
