from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.data.cutting import WindowCutter
from engine.data.examples import Example
from engine.data.io.writing import write_squad
from engine.events import Stepped
from engine.model.device import Device
from engine.model.reader import Reader
from engine.spec import parse_spec
from engine.training.methods.distillation import distillation_loss
from engine.training.methods.supervised import Supervised
from engine.training.methods.teacher_logits import align_logits, teacher_logits
from tests.support.data import example
from tests.support.models import save_model
from tests.support.training import setup_of

EXAMPLES = [example("the ship " * count + "left Oslo in 1802", "Oslo") for count in (1, 9, 30)]


@pytest.mark.parametrize("temperature", [1, 1.5, 4])
def test_a_students_loss_is_least_at_the_teachers_own_logits(temperature):
    torch.manual_seed(0)
    teacher = torch.randn(3, 9, 2) * 3
    mask = torch.rand(3, 9, 1) < 0.8
    student = teacher.clone().requires_grad_()
    loss = distillation_loss(student, teacher, mask, temperature)
    loss.sum().backward()
    assert max(loss.abs().max(), student.grad.abs().max()) < 1e-5
    for _ in range(20):
        assert (distillation_loss(teacher + torch.randn(3, 9, 2), teacher, mask, temperature) > 0).all()


def test_the_loss_worked_by_hand():
    # At a temperature of 2, the teacher says (3/4, 1/4) and the student (1/2, 1/2). The third token does not count.
    teacher = torch.tensor([2 * np.log(3), 0, 50.0]).float()[None, :, None].repeat(1, 1, 2)
    loss = distillation_loss(torch.zeros(1, 3, 2), teacher, torch.tensor([[[True], [True], [False]]]), 2)
    assert loss.item() == pytest.approx(4 * (0.75 * np.log(1.5) + 0.25 * np.log(0.5)))


def test_across_tokenizers_starts_and_ends_go_by_their_characters():
    # In "unhappy cats" the teacher has un|happy| cats, with the space, and the student unh|appy|cat|s.
    teacher, student = np.array([[0, 2], [2, 7], [7, 12]]), np.array([[0, 3], [3, 7], [8, 11], [11, 12]])
    probabilities = np.array([[0.5, 0.1], [0.2, 0.3], [0.3, 0.6]], np.float32)
    moved = np.exp(align_logits(np.log(probabilities), teacher, student))
    np.testing.assert_allclose(moved, [[0.7, 0.1], [0, 0.3], [0.3, 0], [0, 0.6]], rtol=1e-6)


@pytest.mark.parametrize("loss", ["window", "mentions"])
def test_a_model_that_teaches_itself_has_nothing_to_learn(load, tmp_path, loss):
    reader, _ = load()
    windows = WindowCutter(reader.backend_tokenizer, 64, 8).cut(EXAMPLES)
    spec = parse_spec({"recipe": "baseline", "teacher": "itself", "teacher_weight": 0.6, "loss": loss})
    plain = Supervised(parse_spec({"recipe": "baseline", "loss": loss}), setup_of(reader, {"": windows}))
    distilled = Supervised(spec, setup_of(reader, {"": windows}, teacher=tmp_path / "distilbert"))
    gold, mixed = (method.backward(method.batch(0), 0) for method in (plain, distilled))
    assert mixed["teacher_loss"].item() == pytest.approx(0, abs=1e-5)
    assert mixed["loss"].item() == pytest.approx(0.4 * gold["loss"].item(), rel=1e-4)


@pytest.mark.parametrize("labelled", [True, False])
def test_with_mentions_one_softmax_spans_a_questions_windows(load, tmp_path, labelled):
    student, _ = load("bert")
    folder = save_model(tmp_path / "teacher", "bert")
    teacher = Reader.load(folder, Device(), 0, print)
    with torch.no_grad():
        teacher.model.qa_outputs.weight.mul_(-40)
    teacher.model.save_pretrained(folder)
    examples = EXAMPLES if labelled else [replace(one, answers=(), spans=(), has_label=False) for one in EXAMPLES]
    train = {"": WindowCutter(student.backend_tokenizer, 64, 8).cut(examples)}
    spec = parse_spec({"recipe": "baseline", "teacher": "other", "loss": "mentions", "temperature": 1})
    method = Supervised(spec, setup_of(student, train, teacher=folder))
    batch = method.batch(0)
    assert sorted(len(question.windows) for question in batch) == [1, 1, 2]

    def joint_log_probabilities(model, windows):
        logits = [next(model.logits([[window]]))[0, np.r_[0, window.passage_places]] for window in windows]
        return torch.from_numpy(np.concatenate(logits)).log_softmax(0)

    expected = []
    for question in batch:
        ours = joint_log_probabilities(student, question.windows)
        theirs = joint_log_probabilities(teacher, question.windows)
        expected.append((theirs.exp() * (theirs - ours)).sum().item() / 2)
    metrics = method.backward(batch, 0)
    assert metrics["teacher_loss"].item() == pytest.approx(np.mean(expected), rel=1e-3)
    assert (metrics["loss"].item() == pytest.approx(np.mean(expected), rel=1e-3)) != labelled


def test_another_tokenizers_probabilities_land_on_the_same_characters(load, tmp_path):
    student, _ = load("bert")
    teacher = Reader.load(save_model(tmp_path / "teacher", "roberta"), Device(), 0, print)
    ours, theirs = (WindowCutter(r.backend_tokenizer, 128, 8).cut(EXAMPLES[:1]) for r in (student, teacher))
    (logits,) = teacher_logits(setup_of(student, {}, teacher=tmp_path / "teacher"), [(ours, 0)])
    teachers_logits = next(teacher.logits([[theirs[0]]]))[0]
    assert len(ours[0]) < len(theirs[0])
    np.testing.assert_allclose(logits[0], teachers_logits[0], atol=1e-5)
    inside = teachers_logits[theirs[0].passage_places]
    np.testing.assert_allclose(np.exp(logits[1:]).sum(0), np.exp(inside).sum(0), rtol=1e-4)
    # "1802" is the student's last token, and the teacher's last four after a space.
    np.testing.assert_allclose(
        np.exp(logits[-1]), [np.exp(inside[-5:, 0]).sum(), np.exp(inside[-4:, 1]).sum()], rtol=1e-4
    )


@pytest.mark.parametrize("family", ["distilbert", "roberta"])
def test_unlabelled_questions_move_a_student_toward_its_teacher(train, models, tmp_path, family):
    questions = [Example(str(n), f"Who is {n}?", f"Ada built the mill {n} in Oslo. It fell.") for n in range(16)]
    file = tmp_path / "questions.json"
    write_squad(file, questions, labelled=False)
    if family == "roberta":
        teacher = save_model(tmp_path / "teacher", family, dropout=0)
    else:
        teacher = train("teacher").folder / "best"
    done = train(train=file, teacher=str(teacher), epochs=15, empty_share=0, keep="last", eval_every=99)
    steps = [event.all_metrics for event in done.all(Stepped)]
    assert len(steps) == 30
    assert all(metrics["loss"] == pytest.approx(metrics["teacher_loss"]) for metrics in steps)
    assert np.mean(done.losses[-4:]) < 0.7 * np.mean(done.losses[:2])


def test_the_teacher_is_asked_once_and_a_resume_is_exact(train, models, tmp_path, monkeypatch):
    loaded = []
    load = Reader.load
    monkeypatch.setattr(Reader, "load", lambda folder, *options: loaded.append(folder) or load(folder, *options))
    fields = {"teacher": str(models["roberta"]), "cache": tmp_path / "cache", "epochs": 2}
    first = train("broken", lambda event: isinstance(event, Stepped) and event.step == 2, **fields)
    last = train("broken", **fields)
    train("other", seed=1, **fields)
    assert loaded.count(models["roberta"]) == 1
    for file in (tmp_path / "cache/logits").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    whole = train("whole", **fields)
    assert loaded.count(models["roberta"]) == 2
    assert (whole.weights, whole.losses) == (last.weights, first.losses + last.losses)


def test_a_teacher_with_no_qa_head_is_warned_of_when_its_logits_are_cached_too(train, tmp_path):
    fields = {"teacher": str(save_model(tmp_path / "headless", "distilbert", head=False)), "cache": tmp_path / "cache"}
    for run in (train("first", **fields), train("cached", **fields)):
        assert sum(notice.startswith("The teacher: This encoder has no QA head") for notice in run.notices) == 1


def test_an_ensemble_teaches_its_mean_logits(train, load, small, tmp_path):
    members = [small["model"], train("other").folder / "best"]
    fields = dict.fromkeys(["model", "train", "lr", "batch_size"])
    both = train("both", recipe="combine", members=list(map(Path, members)), **fields).folder / "best"
    student, _ = load()
    wanted = [(WindowCutter(student.backend_tokenizer, 64, 8).cut(EXAMPLES), 1)]
    one, other, mean = (teacher_logits(setup_of(student, {}, teacher=Path(f)), wanted)[0] for f in (*members, both))
    np.testing.assert_allclose(mean, (one + other) / 2, atol=1e-5)
    assert not np.allclose(one, other, atol=1e-3)


def test_a_plug_ins_own_loss_takes_the_gold_answers_share(load, tmp_path):
    class Constant(Supervised):
        def losses(self, micro_batch):
            return torch.full((len(micro_batch),), 8.0)

    reader, _ = load()
    train = {"": WindowCutter(reader.backend_tokenizer, 64, 8).cut(EXAMPLES)}
    spec = parse_spec({"recipe": "baseline", "teacher": "itself"})
    method = Constant(spec, setup_of(reader, train, teacher=tmp_path / "distilbert"))
    assert method.backward(method.batch(0), 0)["loss"].item() == pytest.approx(2, abs=1e-4)


def test_the_teachers_term_shares_the_forward_pass_unless_a_plug_in_overrides_the_loss(load, tmp_path):
    class Doubled(Supervised):
        def losses(self, micro_batch):
            return 2 * super().losses(micro_batch)

    reader, _ = load()
    train = {"": WindowCutter(reader.backend_tokenizer, 64, 8).cut(EXAMPLES)}
    spec = parse_spec({"recipe": "baseline", "teacher": "itself"})
    calls = []
    reader.model.register_forward_hook(lambda *_: calls.append(None))

    def loss_and_forward_passes(method_class):
        method = method_class(spec, setup_of(reader, train, teacher=tmp_path / "distilbert"))
        calls.clear()
        return method.backward(method.batch(0), 0)["loss"].item(), len(calls)

    loss, passes = loss_and_forward_passes(Supervised)
    assert passes == 1
    assert loss_and_forward_passes(Doubled) == (pytest.approx(2 * loss, rel=1e-4), 2)
