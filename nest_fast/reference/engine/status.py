"""What a service asks of the live registers: one key's state, and which keys have work open."""

from ...core_types import KeyState, OpenState
from .cells import Key
from .census import Census
from .setbacks import list_setbacks
from .survey import in_order, survey_of
from .topology import Topology


def state_of_key(topology: Topology, census: Census, key: Key) -> KeyState:
    survey = survey_of(topology, key, None)
    failed = [
        OpenState("failed", each.bind_id or "", key, each.offset, (), each.reason, 1)
        for each in list_setbacks(topology.turn.cells, key)
    ]
    return in_order(survey.entries + failed), census.intentions.offsets(key), bool(survey.closed)


def failed_keys(topology: Topology, keys: list[Key]) -> list[Key]:
    """Those on which a retry would have something projected, by the age of the oldest such work."""
    found = [(min(ages), key) for key in keys if (ages := _ages_of_failures(topology, key))]
    return [key for _, key in sorted(found)]


def _ages_of_failures(topology: Topology, key: Key) -> list[int]:
    stalled = [each for each in survey_of(topology, key, None).entries if each.state == "stalled"]
    return [each.since for each in stalled if each.reason == "failed"] + [
        each.offset for each in list_setbacks(topology.turn.cells, key) if not each.is_final and topology.owner_of(each)
    ]


def count_open_keys(topology: Topology, census: Census) -> int:
    keys = {topology.tape.row(offset).key for offset in census.intentions.offsets()}
    for key in topology.turn.cells.by_key:
        survey, setbacks = survey_of(topology, key, 0), list_setbacks(topology.turn.cells, key)
        if survey.waiting or survey.stalled or survey.open_rendezvous or not all(each.is_final for each in setbacks):
            keys.add(key)
    return len(keys)
