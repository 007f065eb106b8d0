"""Google's Gemini API, with the rules of Gemini 3."""

import base64

from tests.providers.mocks.base import THOUGHT, Mock, require, server_events, tokens

_ENDINGS = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}


class Gemini(Mock):
    """Stricter than Gemini in one way: it refuses the placeholder that LangChain sends for a lost signature."""

    def __init__(self, **options):
        super().__init__(**options)
        self._signed = set()

    def model(self, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        given = {"model": "gemini-3-flash-preview", **self.options, **options}
        return ChatGoogleGenerativeAI(base_url=self.url, api_key="none", vertexai=False, max_retries=1, **given)

    def read(self, path, body):
        contents = body["contents"]
        require(contents and contents[-1]["role"] == "user", "the request must end with a user turn")
        asked = max((at for at, turn in enumerate(contents) if _is_request(turn)), default=-1)
        waiting = []
        for at, turn in enumerate(contents):
            require(turn.get("parts"), "contents.parts must not be empty")
            results = [part["functionResponse"]["name"] for part in turn["parts"] if "functionResponse" in part]
            require(sorted(results) == sorted(waiting), "function responses must match the turn of calls before them")
            calls = [part for part in turn["parts"] if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            if calls:
                require(at and contents[at - 1]["role"] == "user", "a function call must come after a user turn")
                require(at < asked or "thoughtSignature" in calls[0], "function call is missing a thought_signature")
            signatures = {part["thoughtSignature"] for part in turn["parts"] if "thoughtSignature" in part}
            require(signatures <= self._signed, "thought signature is not valid")
        return [[body.get("tools"), body.get("systemInstruction")], *contents]

    def write(self, path, body, reply, context):
        signature = base64.b64encode(self.new_id("signature").encode()).decode()
        self._signed.add(signature)
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
        texts = [{"text": reply.text}] if reply.text or not calls else []
        (calls or texts)[0]["thoughtSignature"] = signature
        parts = [{"text": THOUGHT, "thought": True}, *texts, *calls]
        read, written = tokens(context), tokens(parts)
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}

        def response(some, **ending):
            candidate = {"index": 0, "content": {"role": "model", "parts": some}, **ending}
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3-flash-preview"}

        if "streamGenerateContent" not in path:
            return response(parts, finishReason=_ENDINGS[reply.ending])
        return server_events([response(parts[:1]), response(parts[1:], finishReason=_ENDINGS[reply.ending])])


def _is_request(turn):
    return turn["role"] == "user" and not any("functionResponse" in part for part in turn.get("parts", ()))
