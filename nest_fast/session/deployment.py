"""The pipeline to which a per-key folder has been upgraded.

Every log is judged at once, but each takes the upgrade only when it is next opened. So the folder keeps the verdict
for later sessions, which need only the new pipeline.
"""

from __future__ import annotations

import json
import os
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Defect
from ..io.files import read_members, replacing, write_all
from ..rules.values import spell

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Core
    from ..runtime.upgrading import Upgrade


class Deployment(NamedTuple):
    records: str  # a digest
    upgrade: Upgrade  # what each log is opened with
    has_deadlines: bool  # of earlier definitions


def deploy(
    core: Core, folder: str, pipeline: Pipeline, upgrade: Upgrade, controllers: tuple[Controller, ...]
) -> Deployment:
    """Refuse the pipeline with nothing touched, or say how the folder's logs are to be opened."""
    path, records = os.path.join(folder, ".pipeline"), sha256(spell(pipeline.records)).hexdigest()
    held = _read(path)
    if held and held.records == records and (upgrade != "force" or held.upgrade == "force"):
        return held
    if not upgrade:
        if held:
            raise Defect(
                f"{folder} does not run under pipeline {pipeline.id!r} as it is now. Pass upgrade=True to carry it "
                "on under this pipeline, or open it with the pipeline that it was last upgraded to"
            )
        return Deployment(records, False, False)
    from ..runtime.forecast import Forecast, cohorts_of

    logs = (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".jsonl"))
    forecast = Forecast(pipeline, cohorts_of(core, logs, pipeline), controllers)
    if upgrade != "force":
        forecast.check(folder)
    deployment = Deployment(records, upgrade, forecast.has_deadlines)
    with replacing(path) as descriptor:
        write_all(descriptor, json.dumps(deployment._asdict()).encode() + b"\n")
    return deployment


def _read(path: str) -> Deployment | None:
    try:
        return Deployment(**read_members(path))
    except TypeError:  # each log then speaks for itself
        return None
