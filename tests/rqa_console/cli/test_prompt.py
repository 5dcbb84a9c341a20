"""The recipe `prompt` as an ordinary run: queued, resumed, compared, probed and asked."""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from engine.data.io.formats import read_dataset
from engine.model.source import find_model
from tests.support.chat_server import completion, error, first_word
from tests.support.console import console
from tests.support.models import save_generator
from tests.support.runs import until


@pytest.fixture
def gold(demo_data):
    """The gold answer of each cooking question, by the question and its passage."""
    examples = read_dataset(demo_data / "cooking_val/recipes.json").examples
    return {(example.question, example.passage): example.answers[0] for example in examples}


@pytest.fixture
def flags(server, gold, demo_data):
    """The flags of a run whose model knows every answer to the unchanged questions."""
    server.respond = lambda request: completion(f'Answer: "{gold.get((request.question, request.passage), "none")}"')
    return ["--model", "m", "--endpoint", server.url, "--val", demo_data / "cooking_val"]


def test_a_run_stores_replies_and_costs_and_is_compared_with_a_reader(rqa, lab, workspace, server, flags, small):
    result = rqa("run", "prompt", *flags, "--name", "llm")
    assert f"tokens of your data to {server.host}" in result.err
    assert all(title in result.out for title in ("Recall", "Contains", "Words", "Quoted %"))
    shown = rqa("show", "llm", "--json").json
    assert (shown["f1"], shown["results"][0]["metrics"]["replies_cut_off"]) == (100, 0)
    assert shown["cost"]["val"].items() >= {"input_tokens": 50, "output_tokens": 4}.items()
    for answer in lab.answers("llm"):
        assert answer.reply == f'Answer: "{answer.gold[0]}"'
        assert answer.passage[answer.start :].startswith(answer.text)

    sent = len(server.requests)
    assert rqa(*shown["command"].split()[1:]).status == 0
    assert (len(server.requests), lab.run(2).record.fingerprint) == (sent, shown["fingerprint"])
    assert rqa("gc", "--yes").status == 0
    assert any(workspace.replies.rglob("*.replies"))

    rqa("run", "eval", "--model", small["model"], "--val", small["val"], "--name", "reader")
    workspace.config.write_text('[prices]\nhour = 3600\n[prices.tokens]\n"m" = { input = 1, output = 10 }\n')
    reader, llm = rqa("compare", "reader", "llm", "--json").json["rows"]
    assert llm["verdict"] == "better"
    assert llm["cost"]["money"] == pytest.approx(90e-6)
    assert reader["cost"]["money"] == pytest.approx(reader["cost"]["seconds"]) != 0
    assert all(title in rqa("compare", "reader", "llm").out for title in ("s/question", "Tokens in", "Price/1,000"))
    assert "1,000 cost 0.0900" in rqa("show", "llm").out

    cascade = rqa("compare", "reader", "llm", "--cascade", "--json").json
    assert cascade["points"][0] == {"share_sent": 0, "f1": pytest.approx(reader["f1"])}
    assert cascade["points"][-1] == {"share_sent": 100, "f1": pytest.approx(100)}
    shown = rqa("compare", "reader", "llm", "--cascade").out
    assert all(text in shown for text in ("least confident first", "Price/1,000", "0.0900"))
    assert rqa("compare", "reader", "llm", "--cascade", "-o", "cascade.png").status == 0
    assert Path("cascade.png").read_bytes().startswith(b"\x89PNG")
    assert "Name the small model first" in rqa("compare", "llm", "reader", "--cascade").err

    assert "no weights" in rqa("export", "llm", "out").err
    assert "no weights" in rqa("run", "finetune", "--from", "llm").err
    assert "gives none" in rqa("calibrate", "llm").err


def test_a_failing_request_scores_nothing_and_a_resume_sends_only_the_rest(rqa, lab, server, flags):
    answering = server.respond
    server.respond = lambda request: answering(request) if len(server.requests) <= 10 else error(500, "Oops")
    assert rqa("run", "prompt", *flags, "--limit", 20, "--concurrency", 1, "--set", "retries=0").status == 1
    assert (lab.run(1).status, lab.run(1).f1) == ("failed", None)
    server.respond = answering
    assert lab.wait(*lab.resume(1))[0].f1 == 100
    assert len(server.requests) == 21


@pytest.mark.parametrize("how", ["kill", "cancel"])
def test_a_stopped_run_loses_no_reply_and_repeats_only_those_in_flight(rqa, lab, server, flags, how):
    answering = server.respond
    released = threading.Event()
    places = threading.Semaphore(10)

    def answer_ten_and_hang(request):
        if not places.acquire(blocking=False):
            released.wait()
        return answering(request)

    server.respond = answer_ten_and_hang
    rqa("run", "prompt", *flags, "--limit", 30, "--concurrency", 4, "--detach")
    until(lambda: len(server.requests) == 14)
    if how == "kill":
        psutil.Process(until(lambda: lab.run(1).pid)).kill()
    else:
        lab.cancel(1)
    assert lab.wait(1)[0].status == {"kill": "interrupted", "cancel": "cancelled"}[how]
    released.set()
    assert lab.wait(*lab.resume(1))[0].f1 == 100
    # A cancelled worker may still store the four replies while it exits.
    prompts = [request.prompt for request in server.requests]
    assert len(set(prompts)) == 30
    assert len(prompts) <= 34


def test_a_run_on_an_endpoint_waits_for_no_device(lab, server, quick):
    training = lab.submit("finetune", **quick | {"max_steps": 100_000, "epochs": 100_000})
    (run,) = lab.wait(lab.submit("prompt", model="m", endpoint=server.url, val=quick["val"], limit=3))
    assert (run.status, lab.run(training).active) == ("done", True)


def test_shots_need_seeds_and_are_used_when_asking(rqa, lab, server, flags, demo_data):
    rqa(
        "run",
        "prompt",
        *flags,
        "--limit",
        60,
        "--prompt",
        "Passage: {context}\n\nQuestion: {question}, now",
        "--name",
        "a",
    )
    rqa("run", "prompt", *flags, "--limit", 60, "--shots", 2, "--train", demo_data / "cooking_train", "--name", "b")
    assert [message["role"] for message in server.requests[-1].body["messages"]] == ["user", "assistant"] * 2 + ["user"]
    shots = server.requests[-1].body["messages"][:-1]
    assert rqa("compare", "a", "b", "--json").json["rows"][1]["verdict"] == "ahead"
    _, with_seeds = rqa("compare", "a", "b", "--seeds", 3, "--json").json["rows"]
    assert (with_seeds["seeds"], with_seeds["verdict"]) == (3, "better")
    assert server.requests[-1].body["messages"][:-1] != shots

    server.requests.clear()
    other_model = ["--model", "n", *flags[2:]]
    rqa("run", "prompt", *other_model, "--limit", 2, "--shots", 2, "--train", demo_data / "cooking_train")
    assert server.requests[-1].body["messages"][:-1] == shots  # --limit does not change them.

    server.respond = first_word
    asked = rqa("ask", "Who?", "--from", 2, "--text", "Ada left.", "--json").json
    (answer,) = asked["answers"]
    assert [answer[key] for key in ("text", "start", "end", "probability")] == ["Ada", 0, 3, None]
    assert server.requests[-1].body["messages"][:-1] == shots
    server.respond = lambda request: completion("She did.")
    assert "She did." in rqa("ask", "Who left?", "--from", 2, "--text", "Ada left.").out
    assert rqa("predict", demo_data / "history_val", "--limit", 1, "--from", 2, "-o", "out.jsonl").status == 0
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["answer"] == "She did."


def test_a_probe_makes_the_edits_that_a_reader_gets_and_pays_only_for_those(rqa, lab, server, flags, small):
    rqa("run", "prompt", *flags, "--limit", 12, "--name", "llm")
    rqa("run", "eval", "--model", small["model"], "--val", small["val"], "--limit", 12, "--name", "reader")
    table = rqa("probe", "llm", "reader", "--probe", "filler").out
    assert ("1 llm" in table, "2 reader" in table) == (True, True)
    of_llm, of_reader = (run for run in lab.runs() if run.spec.get("probe") == "filler")
    assert [answer.passage for answer in lab.answers(of_llm)] == [answer.passage for answer in lab.answers(of_reader)]
    assert rqa("probe", "llm", "--probe", "filler").status == 0
    assert (len(server.requests), len(lab.runs())) == (24, 6)


def test_a_study_compares_an_endpoint_a_local_model_and_a_reader(rqa, server, flags, small, tmp_path):
    Path("s.toml").write_text(
        f"""[defaults]
        val = "{small["val"]}"
        limit = 8
        [stages.reader]
        recipe = "eval"
        model = "{small["model"]}"
        [stages.hosted]
        recipe = "prompt"
        model = "m"
        endpoint = "{server.url}"
        [stages.local]
        recipe = "prompt"
        model = "{save_generator(tmp_path / "t5")}"
        max_reply_tokens = 3"""
    )
    assert rqa("study", "plan", "s.toml").status == 0
    assert not server.requests
    result = rqa("study", "run", "s.toml")
    assert (result.status, server.host in result.err) == (0, True)
    rows = rqa("study", "report", "s.toml", "--json").json["tables"][0]["rows"]
    assert [(row["stage"], row["F1"] == 100) for row in rows] == [("reader", False), ("hosted", True), ("local", False)]
    assert all(row["Tokens in"] > 0 and row["s/question"] > 0 for row in rows)


def test_an_encoder_is_not_prompted(rqa, small):
    assert "does not write text" in rqa("run", "prompt", "--model", small["model"], "--val", small["val"]).err


async def test_the_console_shows_replies_and_a_cascade(rqa, workspace, flags, small):
    rqa("run", "eval", "--model", small["model"], "--val", small["val"], "--name", "reader")
    rqa("run", "prompt", *flags, "--name", "llm")
    async with console(workspace) as user:
        await user.see("reader", "llm")
        await user.press("a")
        await user.see('replied: Answer: "')
        await user.press("escape", "*", "c")
        await user.see("better")
        await user.press("t")
        await user.see("cascade, held out", "% of questions passed on")
        await user.press("R")
        await user.see("lacks confidences")


@pytest.mark.slow
def test_a_real_server_answers_as_the_same_model_does_locally(rqa, lab):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    find_model(model)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening():
        assert process.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    rows = [
        {"context": "The mill was built by Ada in 1843.", "question": "Who built the mill?", "answer": "Ada"},
        {"context": "The ship left Oslo in May.", "question": "Which city did the ship leave?", "answer": "Oslo"},
    ]
    fields = {"model": model, "val": rows, "max_reply_tokens": 12}
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"]) as process:
        try:
            until(is_listening)
            served = lab.submit("prompt", **fields, endpoint=f"http://127.0.0.1:{port}/v1", concurrency=1)
            served, local = lab.wait(served, lab.submit("prompt", **fields))
        finally:
            process.kill()
    assert (served.error, local.error) == (None, None)
    assert f"{local.id} prompt" in rqa("probe", local.id, "--probe", "clean").out
    replies = [answer.reply for answer in lab.answers(served)]
    assert all(replies)
    assert replies == [answer.reply for answer in lab.answers(local)]
    assert served.cost["val"]["input_tokens"] == local.cost["val"]["input_tokens"]
