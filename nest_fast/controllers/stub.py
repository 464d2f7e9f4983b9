"""A stand-in for a language model, so that the winding protocol runs offline and repeatably."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..rules.demo_grade import grade_of, topics_in
from ..rules.vocabulary import INFERENCE_REQUEST
from .publication import respond

if TYPE_CHECKING:
    from ..protocol import Emission, WaveTuple


class InferenceStub:
    """Joins the state and the deltas with spaces, and grades that with the demonstration heuristic."""

    id = "inference-stub"
    claims = (INFERENCE_REQUEST,)
    blocking = False
    needs_log_identity = False

    def discharge(self, intention: WaveTuple) -> list[Emission]:
        request: Any = intention.data
        texts = request["deltas"].to_list()
        if state := request["state"]:
            texts.insert(0, state)
        state = " ".join(texts if all(texts) else filter(None, texts))
        return respond(intention, state, grade_of(topics_in(state), 1))

    def __repr__(self) -> str:
        return "InferenceStub()"
