"""The readable twin of the compiled core, behind the same public names. It needs no extension."""

from typing import TYPE_CHECKING

from ..namespaces import VERSION, resolve

if TYPE_CHECKING:
    from ..authoring.compiler import Input
    from ..authoring.pipeline import Pipeline
    from ..batch.report import BatchError, BatchReport
    from ..controllers.chat import ChatController
    from ..controllers.function_host import FunctionHost, Intention
    from ..controllers.protocol import Controller
    from ..controllers.record import load_controller
    from ..controllers.stub import InferenceStub
    from ..core_bound import Functions
    from ..errors import (
        Defect,
        Diagnostic,
        EmissionError,
        LogFormatError,
        NestError,
        PipelineError,
        ServiceError,
        UsageError,
    )
    from ..io.writing import LogExistsError
    from ..protocol import Facts, Log, LogView, Record, WaveTuple
    from ..readings.digest import Digest, digest
    from ..readings.growth import Growth, growth
    from ..readings.summary import Summary, summarize
    from ..readings.verify import Finding
    from ..rules.envelope import fact
    from ..runtime.machine import Machine
    from ..session.outcome import Outcome
    from ..session.session import Session, SubmitTimeout
    from .core import Array

    load_pipeline = Functions.load_pipeline
    read_log = Functions.read_log
    run_batch = Functions.run_batch
    verify = Functions.verify
else:

    def __getattr__(name):
        return resolve("reference", name)

    def __dir__():
        return [*__all__, "__version__"]


__version__ = VERSION
__all__ = [
    "Array",
    "BatchError",
    "BatchReport",
    "ChatController",
    "Controller",
    "Defect",
    "Diagnostic",
    "Digest",
    "EmissionError",
    "Facts",
    "Finding",
    "FunctionHost",
    "Growth",
    "InferenceStub",
    "Input",
    "Intention",
    "Log",
    "LogExistsError",
    "LogFormatError",
    "LogView",
    "Machine",
    "NestError",
    "Outcome",
    "Pipeline",
    "PipelineError",
    "Record",
    "ServiceError",
    "Session",
    "SubmitTimeout",
    "Summary",
    "UsageError",
    "WaveTuple",
    "digest",
    "fact",
    "growth",
    "load_controller",
    "load_pipeline",
    "read_log",
    "run_batch",
    "summarize",
    "verify",
]
