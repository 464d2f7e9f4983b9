"""The file of a checkpoint, and the copy that stands in for archived segments. docs/files.md has the format."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

from ..errors import UsageError
from ..io.files import remove, replacing, sync_folder, write_all
from ..io.reading import STAMPED
from ..rules.checkpoints import BadCheckpoint, unsound, value_of
from ..rules.values import spell
from .files import CHECKPOINT, KEY_RUNS, STAND_IN
from .key_runs import RUN_FORMAT, KeyRun, check_run, cores_runs, open_run
from .stored import SEAL_BYTES, StoredLog, sealed_offset

if TYPE_CHECKING:
    from ..protocol import Core, Log
    from .files import Files

FORMAT = b"nest-fast checkpoint 1\n"
CHECKSUM_BYTES = 4
ATTEMPTS = 20  # at copying a checkpoint that a machine keeps replacing


class Checkpoint(NamedTuple):
    state: bytes  # the core's
    processors: list[Any]  # for each, the name of its class and what it saved
    identity: str  # of the log
    seal: bytes  # of the log's bytes before it
    secret: int  # of the hash of keys
    runs: list[KeyRun]  # of the keys at rest, the newest first

    @property
    def offset(self) -> int:
        return sealed_offset(self.seal)

    def put_under(self, core: Core, excerpt: Log) -> Log:
        core.stand_on(excerpt, self.state, core.KeyTable(self.secret, cores_runs(self.runs)), self.offset)
        return excerpt

    def open_offsets(self, core: Core) -> set[int]:
        """Of the tuples that it keeps, and of those that opened what it holds."""
        kept = self.put_under(core, self.kept_tuples(core))
        return {*(each.offset for each in kept), *(entry.since for entry in kept.survey().entries)}

    def kept_tuples(self, core: Core) -> Log:
        """The registrations and the open intentions, with which the state begins."""
        found = re.match(rb"(?s)[\x80-\xff]*.([\x80-\xff]*.)", self.state)  # two numbers: the offset, and their size
        start, size = (found.end(), found[1]) if found else (0, b"")
        loader = core.Loader(STAMPED, gaps=True)
        parser = loader.parser()
        parser.parse(self.state[start : start + sum((byte & 0x7F) << 7 * at for at, byte in enumerate(size))])
        parser.commit()
        return loader.log()


def write_checkpoint(files: Files, name: str, checkpoint: Checkpoint) -> None:
    header = {
        "logId": checkpoint.identity,
        "seal": checkpoint.seal.hex(),
        "secret": checkpoint.secret,
        "runs": [[run.name, run.bits, run.salt, len(run.data)] for run in checkpoint.runs],
    }
    parts = [FORMAT, *(spell(each) + b"\n" for each in (header, *checkpoint.processors)), b"\n", checkpoint.state]
    with replacing(files.beside(name), like=files.anchor, draft=files.beside(f"{name}.tmp")) as descriptor:
        checksum = 0
        for part in parts:
            write_all(descriptor, part)
            checksum = crc32(part, checksum)
        write_all(descriptor, checksum.to_bytes(CHECKSUM_BYTES, "little"))


def read_checkpoint(files: Files, name: str) -> Checkpoint:
    """Raises FileNotFoundError if there is none, and else BadCheckpoint. The state is left for the core to check."""
    try:
        with open(files.beside(name), "rb") as file:
            content = file.read()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise unsound() from error
    checksum = int.from_bytes(content[-CHECKSUM_BYTES:], "little")
    if not content.startswith(FORMAT) or crc32(memoryview(content)[:-CHECKSUM_BYTES]) != checksum:
        raise unsound()
    try:
        end = content.index(b"\n\n")
        header, *processors = map(value_of, content[len(FORMAT) : end].split(b"\n"))
        seal, secret = bytes.fromhex(header["seal"]), header["secret"]
        if len(seal) != SEAL_BYTES or not all(_is_run(*each) for each in header["runs"]) or not _fits(secret, 64):
            raise unsound()
        runs = [open_run(files, *each) for each in header["runs"]]
        return Checkpoint(content[end + 2 : -CHECKSUM_BYTES], processors, header["logId"], seal, secret, runs)
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise unsound() from error


def newest_checkpoint(stored: StoredLog, identity: str | None) -> Checkpoint | None:
    """If there is one that belongs to this log as it is now."""
    with suppress(FileNotFoundError, BadCheckpoint):
        checkpoint = read_checkpoint(stored.files, CHECKPOINT)
        if checkpoint.identity == identity and stored.holds(checkpoint.seal):
            return checkpoint
    return None


def stand_in(stored: StoredLog) -> Checkpoint | None:
    """Likewise. It is the only copy of what it says, so a change of times or of identity does not count against it."""
    with suppress(FileNotFoundError, BadCheckpoint):
        checkpoint = read_checkpoint(stored.files, STAND_IN)
        if stored.holds(checkpoint.seal, times=False):
            return checkpoint
    return None


def keep_stand_in(stored: StoredLog, identity: str | None) -> int:
    """Make the newest checkpoint stored data, and return its offset. A machine may be replacing it meanwhile."""
    files, before = stored.files, stand_in(stored)
    for _ in range(ATTEMPTS):
        replaced = _inode_of(files.beside(CHECKPOINT))
        if (checkpoint := newest_checkpoint(stored, identity)) is not None:
            with suppress(FileNotFoundError, ValueError, BadCheckpoint):
                runs = [_kept_run(stored.core, files, checkpoint.secret, run, before) for run in checkpoint.runs]
                write_checkpoint(files, STAND_IN, checkpoint._replace(runs=runs))
                for name in os.listdir(files.log):
                    if name.startswith(f"{STAND_IN}-keys") and all(name != run.name for run in runs):
                        remove(files.beside(name))
                return checkpoint.offset
        if replaced == _inode_of(files.beside(CHECKPOINT)):
            break
    if before is not None and checkpoint is None:
        return before.offset
    raise UsageError(
        f"{stored.name} has no sound checkpoint to stand in for its segments. Remove {files.beside(CHECKPOINT)} if it "
        "is there, then resume the log and close it. Strategies and processors in Python need `save` and `restore`"
    )


def _kept_run(core: Core, files: Files, secret: int, run: KeyRun, before: Checkpoint | None) -> KeyRun:
    """Under a name that no machine removes, and checked from end to end."""
    name = f"{STAND_IN}-keys-{run.salt:016x}"
    if before is not None and any(name == each.name for each in before.runs):
        return run._replace(name=name)
    assert run.name is not None
    remove(files.beside(name))
    try:
        os.link(files.beside(run.name), files.beside(name))
        sync_folder(files.beside(name))
    except OSError:  # not every file system has links
        with replacing(files.beside(name), like=files.anchor, draft=files.beside(f"{STAND_IN}.tmp")) as descriptor:
            write_all(descriptor, RUN_FORMAT)
            write_all(descriptor, run.data)
    kept = open_run(files, name, run.bits, run.salt, len(run.data))
    check_run(core, secret, kept)
    return kept


def _is_run(name: Any, bits: Any, salt: Any, size: Any) -> bool:
    is_ours = name in KEY_RUNS or (_fits(salt, 64) and name == f"{STAND_IN}-keys-{salt:016x}")
    return is_ours and _fits(bits, 5) and _fits(salt, 64) and _fits(size, 63) and size >> bits > 0


def _fits(number: Any, bits: int) -> bool:
    return type(number) is int and 0 <= number < 1 << bits


def _inode_of(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (status := os.stat(path)).st_ino, status.st_mtime_ns
    return None
