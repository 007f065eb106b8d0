"""Reading a message from a row of history, where it is the compressed JSON of its fields."""

import json
import zlib
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict


def decode(body: bytes) -> BaseMessage:
    return from_fields(json.loads(zlib.decompress(body).decode(errors="surrogatepass")))


def from_fields(fields: dict[str, Any]) -> BaseMessage:
    try:
        return messages_from_dict([{"type": fields["type"], "data": fields}])[0]
    except ValueError:  # an application's own message class
        return BaseMessage(**fields)
