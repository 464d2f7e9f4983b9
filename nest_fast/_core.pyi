# The compiled core, whose classes are exactly what nest_fast/protocol.py describes.

from collections.abc import Sequence
from typing import Any, final, overload

from .protocol import Core
from .protocol import Facts as Facts
from .protocol import Log as Log
from .protocol import LogView as LogView
from .protocol import Record as Record
from .protocol import WaveTuple as WaveTuple

_core: Core
Engine = _core.Engine
KeyTable = _core.KeyTable
Loader = _core.Loader
Programme = _core.Programme

@final
class Array(Sequence[Any]):
    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __len__(self) -> int: ...
    def to_list(self) -> list[Any]: ...
    def to_json(self) -> bytes: ...
