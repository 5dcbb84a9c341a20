"""The cases follow from the specs, so a new recipe or a new choice in one is tested here with no further code."""

import pytest
from safetensors.torch import load_file

from engine.events import Prepared, Stepped
from engine.run_files import CHECKPOINT
from engine.spec import RECIPES, ReaderSpec, TrainingSpec, choices_of
from engine.training import start
from tests.support.models import save_generator, save_language_model

# The choices of these fields get no case of their own.
SKIPPED_FIELDS = (*TrainingSpec.model_fields, "augment", "edit_words", "edit_place", "clean", "probe")


def cases():
    """Each recipe with its defaults, and with each other choice of each field of its own."""
    for recipe, kind in RECIPES.items():
        if not kind.is_scored or not issubclass(kind, ReaderSpec):
            continue
        yield pytest.param(recipe, {}, id=recipe)
        for name, field in kind.model_fields.items():
            if name in SKIPPED_FIELDS:
                continue
            for choice in choices_of(kind, name):
                if choice != field.default:
                    yield pytest.param(recipe, {name: choice}, id=f"{recipe} {name}={choice}")
    yield pytest.param("finetune", {"augment": "rd", "edit_words": "function", "edit_place": "end"}, id="edits")
    yield pytest.param("finetune", {"adversary": 0.1}, id="adversary")
    for family in ("distilbert", "roberta"):
        yield pytest.param("finetune", {"teacher": family}, id=f"teacher={family}")
    yield pytest.param("finetune", {"teacher": "roberta", "loss": "mentions"}, id="teacher with mentions")


@pytest.fixture
def run_recipe(train, small, models, demo_data, tmp_path):
    """A function that runs any recipe for a few steps, with those of the small settings that it has."""

    def run_recipe(recipe, name="run", stop_after=lambda event: False, **chosen):
        kind = RECIPES[recipe]
        fields = small | {"train": demo_data / "history_train", "limit": 30, "batch_size": 4, "max_steps": 3, "clip": 1}
        fields |= {"val": small["val"], "inner_steps": 2, "held_out": "voyages", "keep": "last"}
        fields |= {"experts": "a+b", "eval_at_start": False}
        if "head_from" in kind.model_fields:
            fields["head_from"] = str(save_language_model(tmp_path / "head", "distilbert"))
        fields = {field: value if field in kind.model_fields else None for field, value in fields.items()}
        if kind.joins_parents:
            fields |= {"model": None, "members": [models["distilbert"]] * 2}
        if "teacher" in chosen:
            chosen["teacher"] = str(models[chosen["teacher"]])
        return train(name, stop_after, recipe=recipe, **fields | chosen)

    return run_recipe


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", "bfloat16"), ("fp16", "float16")], ids=["bf16", "fp16"])
@pytest.mark.parametrize(("recipe", "chosen"), list(cases()))
def test_a_recipe_runs_and_no_step_waits_for_the_gpu(gpu, run_recipe, monkeypatch, recipe, chosen, precision, dtype):
    make_method = start.make_method
    guarded = []

    def guarded_method(*arguments):
        method = make_method(*arguments)
        step = method.step

        def guarded_step(steps_done):
            if not steps_done:  # CUDA sets itself up in the first step.
                return step(steps_done)
            guarded.append(steps_done)
            with gpu.forbidding_waits():
                return step(steps_done)

        method.step = guarded_step
        return method

    monkeypatch.setattr(start, "make_method", guarded_method)
    done = run_recipe(recipe, precision=precision, **chosen)
    assert done.error is None
    assert [(event.device != "CPU", event.precision) for event in done.all(Prepared)] == [(True, dtype)]
    assert guarded == ([1, 2] if issubclass(RECIPES[recipe], TrainingSpec) else [])
    assert done.results.scores[0]["n"] > 0


@pytest.mark.parametrize(
    ("recipe", "chosen"),
    [
        *((name, {}) for name, kind in RECIPES.items() if issubclass(kind, TrainingSpec)),
        ("reptile", {"meta_layers": "top"}),
        ("reptile", {"meta_gradient": "fomaml"}),
        ("mlm", {"next_sentence": True}),
        ("finetune", {"adversary": 0.1, "teacher": "roberta"}),
        ("finetune", {"loss": "mentions", "teacher": "roberta"}),
    ],
    ids=str,
)
def test_a_resume_in_fp16_is_exact(pretend, run_recipe, recipe, chosen):
    """The scale starts too high, so the run is stopped while the scaler is still skipping steps."""
    pretend.first_loss_scale = 2.0**22
    fields = {"precision": "fp16", "max_steps": 9, "epochs": 9, "keep": "best", "eval_every": 4} | chosen
    unbroken = run_recipe(recipe, "unbroken", **fields)
    first = run_recipe(recipe, stop_after=lambda event: isinstance(event, Stepped) and event.step == 1, **fields)
    second = run_recipe(recipe, stop_after=lambda event: isinstance(event, Stepped) and event.step == 6, **fields)
    last = run_recipe(recipe, **fields)
    assert first.losses + second.losses + last.losses == unbroken.losses
    assert (last.weights, last.results) == (unbroken.weights, unbroken.results)
    assert "of 9 steps overflowed" in unbroken.notices[-1] == last.notices[-1]
    assert not unbroken.notices[-1].startswith("9")


def test_the_loss_scale_does_not_reach_the_outer_optimizer(pretend, run_recipe):
    """With some layers adapted, w - w' and a scaled gradient meet in one step."""
    pretend.first_loss_scale = 2.0**6
    moments = {}
    for precision in ("fp32", "fp16"):
        stop = lambda event: isinstance(event, Stepped)  # noqa: E731
        done = run_recipe("reptile", precision, stop, precision=precision, meta_layers="head", clip=None)
        state = load_file(done.folder / CHECKPOINT)
        moments[precision] = [
            float(v.norm()) for k, v in state.items() if "outer" in k and k.endswith("exp_avg") and v.ndim > 1
        ]
    assert moments["fp16"] == pytest.approx(moments["fp32"], rel=0.3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_questions_are_generated(gpu, train, tmp_path, precision):
    fields = {
        "generator": str(save_generator(tmp_path / "t5")),
        "min_f1": 0,
        "limit": 2,
        "lr": None,
        "batch_size": None,
    }
    done = train(recipe="generate", precision=precision, **fields)
    assert done.error is None
    assert (done.folder / "best/questions.json").is_file()
