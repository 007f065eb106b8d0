"""Amazon Bedrock's Converse API. Claude has the same rules for thinking there as it has at Anthropic."""

from collections.abc import Mapping
from typing import Any

from langgraph_memory.providers.anthropic import Anthropic


class Bedrock(Anthropic):
    def _thinking(self) -> Mapping[str, Any]:
        name = "additional_model_request_fields"
        fields = {**(getattr(self.call.model, name) or {}), **(self.call.given.get(name) or {})}
        return fields.get("thinking") or fields.get("reasoningConfig") or {}

    def _name(self) -> str:
        return str(self.call.model.base_model_id or self.call.model.model_id)


def status_of(error: BaseException) -> int | None:
    """The HTTP status of one of botocore's errors, which have no `status_code`."""
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
