"""Asking a chat API that fails in all the ways that real ones do."""

import threading

import pytest

from engine.data.examples import Example
from engine.errors import InputError, RunError
from engine.spec import parse_spec
from engine.systems.prompted import PromptedSystem, count_problems, open_chat_model
from tests.support.chat_server import ChatServer, Response, completion, error, first_word

KEY = "sk-made-up-0123456789"
EXAMPLES = [Example(str(n), f"Who left {n}?", f"Ada left in {n}.", ("Ada",)) for n in range(6)]
LONG = Example("long", "Who left?", "It rained all day. " * 300 + "Then Ada left. " + "It snowed. " * 100, ("Ada",))


@pytest.fixture
def ask(server, tmp_path, warned):
    def ask(examples=EXAMPLES, **fields):
        spec = parse_spec({"recipe": "prompt", "model": "m", "endpoint": server.url, "retries": 1} | fields)
        system = PromptedSystem(spec, open_chat_model(spec, None, warned.append), [], tmp_path / "replies", print)
        return system.answer(examples, lambda done, total: None)

    return ask


def texts(answers):
    return [answer.prediction.text for answer in answers]


def failing_once(server, failure):
    """Respond to the first request with `failure`, and to the others properly."""
    server.respond = lambda request: failure if request is server.requests[0] else first_word(request)


def test_a_request_is_sent_once_whatever_asks_for_it(ask, server):
    assert texts(ask(EXAMPLES[:4] + EXAMPLES[:1])) == ["Ada"] * 5
    assert texts(ask(concurrency=2, timeout=9)) == ["Ada"] * 6
    assert len(server.requests) == 6
    assert server.requests[0].body.items() >= {"model": "m", "temperature": 0, "max_tokens": 1024}.items()
    for other in ({"model": "n"}, {"max_reply_tokens": 9}, {"server_version": "2"}):
        server.requests.clear()
        ask(**other)
        assert len(server.requests) == 6


def test_a_higher_limit_sends_again_only_what_was_cut_off(ask, server):
    failing_once(server, completion("A", "length"))
    for max_reply_tokens, expected in [(9, "A"), (99, "Ada"), (9, "A")]:
        assert texts(ask(max_reply_tokens=max_reply_tokens, concurrency=1)) == [expected, *["Ada"] * 5]
    assert len(server.requests) == 7


def test_a_damaged_or_unfinished_line_costs_only_its_own_reply(ask, server, tmp_path):
    ask()
    (file,) = tmp_path.glob("replies/*/*")
    file.write_bytes(file.read_bytes().replace(b'"Ada"', b'"Bob"', 1)[:-9])
    assert texts(ask()) == ["Ada"] * 6
    assert len(server.requests) == 8


def test_requests_overlap(ask, server):
    all_there = threading.Barrier(6, timeout=60)
    server.respond = lambda request: (all_there.wait(), first_word(request))[1]
    assert texts(ask(concurrency=6, retries=0)) == ["Ada"] * 6


@pytest.mark.parametrize(("status", "hint"), [(401, "Set OPENAI_API_KEY"), (404, "model's name"), (400, "status 400")])
def test_a_wrong_key_or_model_fails_at_once_and_the_key_is_not_quoted(ask, server, monkeypatch, status, hint):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda request: error(status, f"Not with {request.key}")
    with pytest.raises(RunError, match=hint) as raised:
        ask(concurrency=1)
    assert [request.key for request in server.requests] == [KEY]
    assert KEY not in str(raised.value)


def test_a_key_that_cannot_be_a_header_is_refused_unquoted(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    with pytest.raises(InputError, match="line break") as raised:
        ask()
    assert KEY not in str(raised.value)


def test_a_rate_limit_is_waited_out(ask, server):
    failing_once(server, error(429, "Slow down", Retry_After="1"))
    (answer,) = ask(EXAMPLES[:1])
    first, second = server.requests
    assert (answer.prediction.text, second.time - first.time >= 1) == ("Ada", True)


FAILURES = {
    "status 500": error(500, "Oops"),
    "status 503": error(503, "Failed to allocate the context size"),
    "not a chat completion.*null": completion("", None),
    "status 429": error(429, "Quota", Retry_After="0.01"),
    "not a chat completion: <html>": Response(b"<html>"),
    'not a chat completion: {"choices": \\[': Response(b'{"choices": [{"mess'),
    'not a chat completion: {"choices": \\[\\]': Response({"choices": []}),
    "not a chat completion.*7": completion(7),
}


@pytest.mark.parametrize("message", FAILURES)
def test_a_failure_is_retried_and_then_stops_the_work_with_the_replies_kept(ask, server, message):
    failing_once(server, FAILURES[message])
    assert texts(ask(EXAMPLES[:1])) == ["Ada"]

    server.respond = lambda request: FAILURES[message] if "3" in request.question else first_word(request)
    with pytest.raises(RunError, match=message):
        ask(concurrency=1)
    server.respond = first_word
    server.requests.clear()
    assert texts(ask()) == ["Ada"] * 6
    assert sorted(request.question[-2] for request in server.requests) == ["3", "4", "5"]


def test_a_server_that_hangs_or_is_gone_stops_the_work(ask, server):
    released = threading.Event()
    server.respond = lambda request: (released.wait(), first_word(request))[1]
    with pytest.raises(RunError, match=r"no reply within 0\.05 seconds"):
        ask(timeout=0.05)
    released.set()
    with ChatServer() as gone:
        pass
    with pytest.raises(RunError, match="cannot be reached"):
        ask(endpoint=gone.url, retries=0)


def test_no_redirect_or_proxy_takes_the_data_elsewhere(ask, server, monkeypatch):
    with ChatServer() as elsewhere:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://{elsewhere.host}")
        server.respond = lambda request: error(307, "Moved", Location=f"{elsewhere.url}/chat/completions")
        with pytest.raises(RunError, match="follows no redirect"):
            ask()
        assert not elsewhere.requests


def test_special_replies_are_counted_and_none_passes_as_an_abstention(ask, server):
    responses = [
        completion("Ada le", "length"),
        completion("<think>Hm", "length"),
        completion(None, refusal="No."),
        completion(None, "content_filter"),
        error(400, "The prompt triggered the content management policy"),
        completion(""),
        completion("Ada", reasoning_content="Hm"),
        completion([{"type": "thinking"}, {"type": "text", "text": "no answer"}]),
    ]
    server.respond = lambda request: responses[int(request.question)]
    answers = ask([Example("", str(n), "Ada left.") for n in range(len(responses))])
    assert texts(answers) == ["Ada le", "", "", "", "", "", "Ada", ""]
    assert [answer.prediction.is_missing for answer in answers] == [False, *[True] * 5, False, False]
    assert count_problems(answers) == {
        "cut_off": 2,
        "refused": 3,
        "empty": 1,
        "reasoning": 2,
        "split": 0,
        "too_long": 0,
    }
    assert answers[1].prediction.reply == "<think>Hm"


@pytest.mark.parametrize(
    "too_long",
    [
        error(400, "This model's maximum context length is 512 tokens."),
        error(400, "the request exceeds the available context size, try increasing it"),
        completion("rain", prompt_tokens=1000),  # A server that silently reads only the prompt's end.
    ],
)
def test_a_passage_beyond_the_context_is_asked_in_parts(ask, server, too_long):
    def respond(request):
        if len(request.passage) > 4000:
            return too_long
        return completion("Ada" if "Ada" in request.passage else "no answer")

    server.respond = respond
    for _ in range(2):
        (answer,) = ask([LONG])
        assert (answer.prediction.start, answer.problems) == (LONG.passage.index("Ada"), {"split"})
        assert len(server.requests) == 3


def test_a_prompt_that_never_fits_stops_the_work(ask, server):
    server.respond = lambda request: error(400, "context_length_exceeded")
    with pytest.raises(RunError, match="fewer --shots"):
        ask()
    server.respond = first_word  # As after a restart with a larger context.
    assert texts(ask()) == ["Ada"] * 6


def test_the_parameters_that_a_reasoning_model_refuses_are_adapted(ask, server, warned):
    def respond(request):
        if "max_tokens" in request.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return Response(first_word(request).body | {"model": "another"})

    server.respond = respond
    assert texts(ask(concurrency=1)) == ["Ada"] * 6
    assert (len(server.requests), server.requests[-1].body["max_completion_tokens"]) == (8, 1024)
    assert ["samples" in warned[0], "answered as another" in warned[1]] == [True, True]
