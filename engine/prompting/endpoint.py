"""A model behind an OpenAI-compatible chat API, such as vLLM, llama.cpp, Ollama or a hosted one."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import openai

from engine.data.spans import without_surrogates
from engine.display import truncate
from engine.errors import RunError
from engine.prompting.api_key import KEY_VARIABLE, check_api_key, without_key
from engine.prompting.concurrency import run_concurrently
from engine.prompting.prompts import Conversation
from engine.prompting.replies import Ending, Reply
from engine.spec import PromptSpec

# The wordings of OpenAI and vLLM, llama.cpp, llama-cpp-python, and TGI and others.
_CONTEXT_ERROR = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|`inputs` tokens", re.IGNORECASE
)
_BAD_REQUEST_STATUSES = (400, 413, 422)
"""An error with any other status is the server's own trouble, even if it speaks of the context."""
_CONTENT_FILTER_ERROR = re.compile(r"content[ _](filter|policy|management)", re.IGNORECASE)
_ENDINGS: dict[str, Ending] = {"length": "cut_off", "content_filter": "refused"}
_CONNECT_SECONDS = 10.0
_MAX_ERROR_CHARACTERS = 300
# Ollama drops the start of a long prompt and reports no error. It then counts far fewer tokens than there were words.
_SMALLEST_CONTEXT_TOKENS = 1000
_RESUME_HINT = "The replies so far are kept, and none is asked for again."


class _MalformedReply(Exception):
    """The server reported success, but sent no chat completion."""


class Endpoint:
    """A `ChatModel` that sends each conversation as a request, several at a time.

    The client library retries a timeout, a lost connection, 429 and 5xx, and waits as long as `Retry-After` says.
    """

    def __init__(self, spec: PromptSpec, key: str, warn: Callable[[str], None]) -> None:
        assert spec.endpoint
        check_api_key()
        self.identity = [spec.endpoint, spec.model, spec.server_version]
        self._spec = spec
        self._warn = warn
        self._warnings: dict[str, None] = {}
        # Most servers know only max_tokens, and ignore the newer name. `_adapt_parameters` serves the others.
        self._parameters: dict[str, Any] = {"max_tokens": spec.max_reply_tokens, "temperature": 0}
        # A redirect or a proxy would take the data to another host than the one that the user was told of. A proxy is
        # still needed for a remote host.
        http_client = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not _is_loopback(spec.endpoint))
        self._client = openai.OpenAI(
            base_url=spec.endpoint,
            api_key=key or "none",  # The client requires one, and a server with no keys ignores it.
            timeout=openai.Timeout(spec.timeout, connect=min(spec.timeout, _CONNECT_SECONDS)),
            max_retries=spec.retries,
            http_client=http_client,
        )

    def reply_to_all(
        self,
        conversations: Sequence[Conversation],
        on_reply: Callable[[int, Reply], None],
        check_stop: Callable[[], None],
    ) -> None:
        """Send the conversations. The first request that fails for good stops the rest, with a `RunError`."""

        def ask(index: int) -> None:
            on_reply(index, self._reply_to(conversations[index]))

        try:
            run_concurrently(ask, len(conversations), self._spec.concurrency, check_stop)
        finally:
            for message in list(self._warnings):  # The threads only collect them.
                self._warn(message)
            self._warnings.clear()

    def _reply_to(self, conversation: Conversation) -> Reply:
        """Get one reply, trying again after a malformed one, or with other parameters if the server asks for that."""
        malformed_count = 0
        while True:
            parameters = self._parameters
            try:
                return self._request(conversation, parameters)
            except _MalformedReply as error:
                malformed_count += 1
                if malformed_count > self._spec.retries:
                    raise self._failure(f"sent something that is not a chat completion: {_quote(str(error))}") from None
            except openai.APIStatusError as error:
                message = _quote(error.response.text)
                if error.status_code in _BAD_REQUEST_STATUSES and _CONTEXT_ERROR.search(error.response.text):
                    return Reply(ending="too_long")
                if error.status_code == 400 and _CONTENT_FILTER_ERROR.search(error.response.text):
                    return Reply(message, "refused")
                if error.status_code != 400 or not self._adapt_parameters(parameters, error.response.text):
                    raise self._status_failure(error.status_code, message) from None
            except openai.APITimeoutError:
                hint = "A higher --timeout or a lower --concurrency may help."
                raise self._failure(f"gave no reply within {self._spec.timeout:g} seconds.", hint) from None
            except openai.APIConnectionError as error:
                raise self._failure(f"cannot be reached: {_quote(str(error.__cause__ or error))}.") from None

    def _request(self, conversation: Conversation, parameters: dict[str, Any]) -> Reply:
        """Send one request, which the client may retry, and read the completion in its response."""
        response = self._client.chat.completions.with_raw_response.create(
            model=str(self._spec.model),
            messages=conversation,  # type: ignore[arg-type]
            **parameters,
        )
        # The time of the last try alone, so that waiting out a rate limit does not count as the model's.
        seconds = response.elapsed.total_seconds()
        try:
            completion = json.loads(response.text)
            reply = _read_completion(completion, seconds)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _MalformedReply(response.text) from None

        served_model = str(completion.get("model") or self._spec.model)
        if str(self._spec.model).lower() not in served_model.lower():  # llama.cpp answers to any name.
            self._warnings[
                f"{self._spec.remote_host} answered as {_quote(served_model)}, not as {self._spec.model}."
            ] = None
        if _was_truncated(conversation, reply):
            return Reply("", "too_long", False, reply.input_tokens, reply.output_tokens, seconds)
        return reply

    def _adapt_parameters(self, parameters: dict[str, Any], error_text: str) -> bool:
        """Change the parameters that OpenAI's reasoning models refuse. Returns whether the error was about those."""
        adapted = dict(parameters)
        if "max_tokens" in adapted and "max_completion_tokens" in error_text:
            adapted["max_completion_tokens"] = adapted.pop("max_tokens")
        elif "temperature" in adapted and "temperature" in error_text:
            del adapted["temperature"]
            self._warnings[f"{self._spec.model} refuses temperature 0, so its replies are samples."] = None
        else:
            return False
        self._parameters = adapted
        return True

    def _status_failure(self, status: int, message: str) -> RunError:
        hint = ""
        if status in (401, 403):
            hint = f"Set {KEY_VARIABLE} to a key for this endpoint."
        elif status == 404:
            hint = "Check the model's name, and the endpoint's path, which usually ends in /v1."
        elif status == 429:
            hint = "A lower --concurrency may help, or resuming later."
        elif status == 400 and "max_" in message:
            hint = "A lower --max-reply-tokens may help."
        elif 300 <= status < 400:
            hint = "rqa follows no redirect, so give the final address as --endpoint."
        return self._failure(f"answered with status {status}: {message}", hint)

    def _failure(self, what_happened: str, hint: str = "") -> RunError:
        # A server's own text may lack a full stop, and would then run into the hint.
        problem = f"{self._spec.remote_host} {what_happened.removesuffix('.')}."
        return RunError(" ".join(filter(None, [problem, hint, _RESUME_HINT])))


def _read_completion(completion: Any, seconds: float) -> Reply:
    """The reply in a chat completion's JSON. Raises one of Python's own errors if that has another shape."""
    choice = completion["choices"][0]
    message = choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):  # Some servers send parts, with the reasoning in a part of its own.
        content = "".join(part["text"] for part in content if part["type"] == "text")
    if choice.get("finish_reason") in ("error", "abort"):
        raise ValueError("the server gave up")
    ending = _ENDINGS.get(choice.get("finish_reason"), "complete")
    if message.get("refusal"):
        content = message["refusal"]
        ending = "refused"
    if not content and not choice.get("finish_reason"):
        raise ValueError("the reply has not ended")

    usage = completion.get("usage") or {}
    reasoning_tokens = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return Reply(
        without_key(without_surrogates(content)),
        ending,
        has_separate_reasoning=bool(message.get("reasoning_content") or message.get("reasoning") or reasoning_tokens),
        input_tokens=_token_count(usage.get("prompt_tokens")),
        output_tokens=_token_count(usage.get("completion_tokens")),
        seconds=seconds,
    )


def _token_count(stated: object) -> int | None:
    return stated if isinstance(stated, int) and 0 <= stated < 2**32 else None


def _was_truncated(conversation: Conversation, reply: Reply) -> bool:
    """Whether the server has read only a part of the conversation, to judge by the tokens that it counted."""
    if reply.input_tokens is None or reply.input_tokens < _SMALLEST_CONTEXT_TOKENS:
        return False
    # A word between spaces is at least one token, whereas a mark or a Chinese character may be less.
    words = sum(len(message["content"].split()) for message in conversation)
    return reply.input_tokens < words


def _quote(text: str) -> str:
    """A server's text as one short line without the key. Of an error in JSON, only the message is kept."""
    with suppress(ValueError, LookupError, TypeError):
        text = str(json.loads(text)["error"]["message"])
    return truncate(" ".join(without_surrogates(without_key(text)).split()), _MAX_ERROR_CHARACTERS)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
