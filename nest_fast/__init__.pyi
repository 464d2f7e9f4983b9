# The one list of the public names. Type checkers read it, and so does namespaces.py: keep to one name a line.

from ._core import Array as Array
from .authoring.compiler import Input as Input
from .authoring.pipeline import Pipeline as Pipeline
from .batch.report import BatchError as BatchError
from .batch.report import BatchReport as BatchReport
from .controllers.chat import ChatController as ChatController
from .controllers.function_host import FunctionHost as FunctionHost
from .controllers.function_host import Intention as Intention
from .controllers.hosted import hosted as hosted
from .controllers.protocol import Controller as Controller
from .controllers.record import load_controller as load_controller
from .controllers.stub import InferenceStub as InferenceStub
from .core_bound import CoreBound
from .errors import Defect as Defect
from .errors import Diagnostic as Diagnostic
from .errors import EmissionError as EmissionError
from .errors import LogExistsError as LogExistsError
from .errors import LogFormatError as LogFormatError
from .errors import NestError as NestError
from .errors import PipelineError as PipelineError
from .errors import ServiceError as ServiceError
from .errors import SubmitTimeout as SubmitTimeout
from .errors import UsageError as UsageError
from .protocol import Facts as Facts
from .protocol import Log as Log
from .protocol import LogView as LogView
from .protocol import Record as Record
from .protocol import WaveTuple as WaveTuple
from .readings.digest import Digest as Digest
from .readings.growth import Growth as Growth
from .readings.summary import Summary as Summary
from .readings.verify import Finding as Finding
from .rules.demo_grade import demo_integrator as demo_integrator
from .rules.envelope import fact as fact
from .runtime.machine import Machine as Machine
from .runtime.status import Status as Status
from .session.meter import Discharged as Discharged
from .session.outcome import Outcome as Outcome
from .session.session import Session as Session
from .session.sync_session import SyncSession as SyncSession

load_pipeline = CoreBound.load_pipeline
read_log = CoreBound.read_log
archive = CoreBound.archive
run_batch = CoreBound.run_batch
verify = CoreBound.verify
summarize = CoreBound.summarize
digest = CoreBound.digest
growth = CoreBound.growth

__version__: str
