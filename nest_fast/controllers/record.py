"""The controller record of Volume 07 §5, which configures a chat controller."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from ..authoring.document import Node
from ..authoring.yaml_reader import read_document
from ..rules.vocabulary import INTENTION_TYPES, SERVICE_REQUEST
from .chat import ChatController
from .chat_settings import check_settings

if TYPE_CHECKING:
    from ..protocol import StrPath

_MODEL_KEYS = ("base_url", "api_key_env", "token_field", "reasoning_effort", "temperature", "structured_output")
_BUDGET_KEYS = ("max_tokens", "timeout_ms", "max_in_flight", "retries")


def load_controller(path: StrPath) -> ChatController:
    """The controller that a YAML record describes, or a `PipelineError` with every fault."""
    document = read_document(os.fspath(path))
    root = document.root
    model, budget = root["model"], root["budget"]
    root.mapping(("id", "kind", "claims", "correlation", "answers", "model", "budget"))
    model.mapping(("provider", "name", *_MODEL_KEYS))
    if budget.present:
        budget.mapping(_BUDGET_KEYS)
    _check_manifest(root)
    provider = model["provider"].text(required=False)

    nodes = {"id": root["id"], "model": model["name"]}
    nodes |= {name: model[name] for name in _MODEL_KEYS} | {name: budget[name] for name in _BUDGET_KEYS}
    check_settings(nodes.__getitem__)
    settings = {name: node.value for name, node in nodes.items() if node.present} | _claims(root["claims"])
    document.raise_errors()
    if provider is not None:
        settings.setdefault("api_key_env", re.sub("^[0-9]|[^A-Z0-9]", "_", provider.upper()) + "_API_KEY")
    return ChatController(**settings)


def _check_manifest(root: Node) -> None:
    """These parts describe the two protocols, and cannot change them."""
    root["kind"].choice(["output.controller"])
    if root["correlation"].present and root["correlation"].mapping(["field"]):
        root["correlation"]["field"].choice(["uid"], required=True)
    for answer in root["answers"].items():
        answer.mapping(["type"])
        answer["type"].text()


def _claims(node: Node) -> dict[str, Any]:
    if not node.present:
        return {}
    settings: dict[str, Any] = {"claims": {}}
    for claim in node.items(required=True):
        claim.mapping(("match_type", "instructions"))
        if claim["match_type"].choice(INTENTION_TYPES, required=True):
            claim["match_type"].unique(settings["claims"], "claim")
        if claim["match_type"].value != SERVICE_REQUEST:
            claim.forbid(["instructions"], f"only a claim on {SERVICE_REQUEST} takes this key")
        elif claim["instructions"].present:
            settings["instructions"] = [each.text() for each in claim["instructions"].items(required=True)]
    return settings
