"""A one-file log becomes a folder of the same name, with that file as its first segment. No line is copied."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from ..io.files import remove, sync_folder
from ..io.locks import close_locked
from ..io.segments import MARKER, finish_conversion, open_marker, plain_path
from .files import COMPANIONS, Files


def convert(files: Files) -> tuple[Files, int]:
    """Given the file's lock, return the folder's files and its locked marker.

    The folder is put together from links, under another name. Removing the file is what decides:
    from then on, whoever next looks for the log gives the folder its name.
    """
    path, draft = files.real, files.conversion_draft
    model = os.stat(path)
    os.mkdir(draft, stat.S_IRWXU)
    with suppress(OSError):
        os.chown(draft, -1, model.st_gid)
        os.chmod(draft, stat.S_IRWXU | model.st_mode & 0o66 | (model.st_mode & 0o44) >> 2)
    inside = Files(draft, draft, segmented=True)
    moves = {files.beside(name): inside.beside(name) for name in COMPANIONS} | {files.sidecar: inside.sidecar}
    descriptor = open_marker(draft, like=path)
    try:
        for outer, inner in (*moves.items(), (path, plain_path(draft, 0))):
            with suppress(FileNotFoundError):
                os.link(outer, inner)
        sync_folder(os.path.join(draft, MARKER))
        sync_folder(draft)
        os.unlink(path)
        finish_conversion(path)
        for outer in moves:
            remove(outer)
    except BaseException:
        close_locked(descriptor)
        raise
    return Files.of(files.log), descriptor


def drop_unfinished(files: Files) -> None:
    """Given the file's lock, clear away a conversion that never got as far as removing it."""
    if os.path.isdir(draft := files.conversion_draft):
        for name in os.listdir(draft):
            os.unlink(os.path.join(draft, name))
        os.rmdir(draft)
