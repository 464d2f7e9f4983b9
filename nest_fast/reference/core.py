"""The reference core: the rules in plain Python, with the names of `nest_fast._core`."""

from .checkpoint.state import stand_on as stand_on
from .checkpoint.table import KeyTable as KeyTable
from .engine.engine import Engine
from .engine.plans import Programme
from .ingest.loader import Loader
from .log.facts import Facts
from .log.fingerprints import chosen as chosen
from .log.fingerprints import fingerprints as fingerprints
from .log.fingerprints import lines_without_offsets as lines_without_offsets
from .log.handles import Array, Record, WaveTuple
from .log.log import Log, LogView

__all__ = ["Array", "Engine", "Facts", "Loader", "Log", "LogView", "Programme", "Record", "WaveTuple"]
