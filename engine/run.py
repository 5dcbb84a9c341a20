"""Executing one run: a spec, its inputs and a folder go in, and a finished run comes out."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import torch

from engine.data.cutting import WindowCutter
from engine.data.exposure import Exposure
from engine.data.selection import DataFiles, SelectedData, select_examples
from engine.data.windows import Windows
from engine.evaluation.scoring import Scoring
from engine.events import Prepared
from engine.file_cache import FileCache
from engine.files import flush_with_permissions
from engine.gc_pause import gc_paused
from engine.model.cached_reader import Runtime
from engine.model.device import Device, choose_device, precision_tip
from engine.model.ensemble import OpenedModel, open_model
from engine.model.inference_config import write_inference_config
from engine.model.memory import explaining_out_of_memory
from engine.monitor import Monitor
from engine.plugins import explaining_plugin_errors
from engine.preparing import prepare
from engine.run_files import (
    GENERATED,
    PARTIAL,
    QUESTIONS,
    SCORING,
    STARTING_MODEL_ROLE,
    WEIGHTS,
    read_checkpoint_info,
)
from engine.spec import SPLITS, ReaderSpec, TrainingSpec
from engine.spec.registry import all_recipes, resolve_code
from engine.versions import library_versions

_RECORDED_LIBRARIES = ("rqa", "torch", "transformers", "tokenizers", "numpy", "nltk")


@dataclass(frozen=True)
class RunContext:
    """What a recipe that writes files instead of training, such as `generate`, is given.

    Files that the recipe writes into `folder/partial/` end up with the weights.
    """

    model: OpenedModel
    device: Device
    cutter: WindowCutter
    train: Mapping[str, Windows]
    inputs: Mapping[str, Sequence[Path]]
    folder: Path
    monitor: Monitor


@dataclass(frozen=True)
class Inputs:
    """Where a run's inputs are on this machine."""

    by_role: Mapping[str, Sequence[Path]]
    """The models, runs and files that the spec declares, by role, such as "teacher".

    A run with a checkpoint needs neither the model that it started from nor those that it combines.
    """
    data: DataFiles
    cache: Path | None = None
    exposure: Exposure = field(default_factory=Exposure)
    """The data that the run's ancestors trained on, or used for model selection."""
    logit_cache: FileCache | None = None


def import_ahead() -> None:
    """Import what runs otherwise import when they need it, for a process that then forks them. It starts no GPU."""
    from transformers import AutoConfig, AutoModelForQuestionAnswering
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING

    from engine.model.attention import PACKABLE_MODELS

    # torch imports its compiler with the first optimizer, which takes more than a second.
    for module in ("engine.training.start", "engine.training.methods.supervised", "torch._dynamo"):
        import_module(module)
    for family in PACKABLE_MODELS:  # Looking a class up imports it.
        config_class = type(AutoConfig.for_model(family))
        AutoModelForQuestionAnswering._model_mapping.get(config_class, None)
        TOKENIZER_MAPPING.get(config_class, None)


def execute(spec: ReaderSpec, inputs: Inputs, folder: Path, monitor: Monitor) -> None:
    """Run `spec` in `folder`, resuming from the checkpoint there if it has one."""
    device = choose_device(spec.precision, monitor.warn)
    with explaining_plugin_errors(), explaining_out_of_memory(device):
        _execute(spec, inputs, folder, device, monitor)


def _execute(spec: ReaderSpec, inputs: Inputs, folder: Path, device: Device, monitor: Monitor) -> None:
    """Open the model, prepare the data, and then either train or only score."""
    checkpoint = read_checkpoint_info(folder)
    monitor.task("loading the model")
    has_saved_model = checkpoint is not None and (folder / WEIGHTS).is_dir()
    by_role = dict(inputs.by_role)
    if has_saved_model:  # A resumed run starts from its own saved model.
        by_role[STARTING_MODEL_ROLE] = [folder / WEIGHTS]
    spec.check_inputs(by_role)

    recipe = all_recipes()[spec.recipe]
    staging = folder / PARTIAL  # Weights are written here first. An interrupted attempt may have left some.
    shutil.rmtree(staging, ignore_errors=True)
    if recipe.make_model and not has_saved_model:  # The recipe builds its model, as `combine` does from several.
        model_folder = staging
        resolve_code(recipe.make_model)(spec, by_role, model_folder, monitor.warn)
    else:
        (model_folder,) = by_role[STARTING_MODEL_ROLE]
    runtime = Runtime(device, inputs.logit_cache)
    model = open_model(model_folder, runtime, spec.seed, monitor.warn)

    generated_questions = by_role[GENERATED][0] / QUESTIONS if by_role.get(GENERATED) else None
    selection = select_examples(spec, inputs.data, inputs.cache, monitor, generated_questions)
    spec = _decide_no_answer(spec, selection)
    exposure = _record_exposure(spec, selection, inputs.exposure, folder)  # The data that the weights have seen.
    cutter = WindowCutter(model.tokenizer, spec.max_length, spec.overlap, inputs.cache, spec.max_question_length)
    splits = prepare(spec, selection, exposure, cutter, monitor)
    scoring = Scoring(spec, splits, runtime.counts, monitor)
    prepared = _prepared_event(device, selection, with_tip=spec.precision == "auto" and not checkpoint)

    if isinstance(spec, TrainingSpec) and model.single:
        with gc_paused():  # This imports transformers, which a run that only reads the logit cache does without.
            from engine.training.start import build_loop

        loop = build_loop(spec, model.single, splits.train, by_role, scoring, folder, checkpoint, monitor)
        eval_every = loop.eval_every if splits.val else None
        monitor.emit(replace(prepared, total_steps=loop.total_steps, eval_every=eval_every))
        loop.run()
    else:
        monitor.emit(prepared)
        if recipe.make_files:  # For example, `generate` writes questions.
            context = RunContext(model, device, cutter, splits.train, by_role, folder, monitor)
            resolve_code(recipe.make_files)(spec, context)
        _score_without_training(spec, model, model_folder, scoring, folder)


def _score_without_training(
    spec: ReaderSpec, model: OpenedModel, model_folder: Path, scoring: Scoring, folder: Path
) -> None:
    """Score the model on the val and test data, and save it as the run's weights."""
    with scoring.resumable(folder / SCORING):
        validation = scoring.validate(model.source, step=0)
        # Saving comes last, since it may move the folder from which the model would be loaded.
        test_predictions = scoring.predict_test(model.source)
        if not _is_probe(spec):  # A robustness test needs no copy of the model.
            _save_untrained_model(model, model_folder, spec, folder)
        val_predictions = validation.predicted if validation else {}
        scoring.report(0, val_predictions, test_predictions)


def _is_probe(spec: ReaderSpec) -> bool:
    """Whether the run is a robustness test, which scores a model on examples that a probe, such as `typo`, changed.

    No run can start from such a run, so it saves neither weights nor a record of the data that they have seen.
    """
    return bool(getattr(spec, "probe", None))


def _record_exposure(spec: ReaderSpec, selection: SelectedData, inherited: Exposure, folder: Path) -> Exposure:
    """Add the run's training and val data to `inherited`, the record of what its starting weights have seen.

    The result is returned, and saved in the run's folder unless the run is only a robustness test.
    """
    trained_on = selection.examples("train") if isinstance(spec, TrainingSpec) else []
    exposure = inherited.after(trained_on, selection.examples("val"))
    if not _is_probe(spec):
        exposure.write(folder)
    return exposure


def _decide_no_answer(spec: ReaderSpec, selection: SelectedData) -> ReaderSpec:
    """Resolve `no_answer=auto` by whether any of the run's data has an unanswerable question.

    Only a spec that rqa 0.2 stored still says `auto` here. Later releases decide when the run is submitted.
    """
    if spec.no_answer != "auto":
        return spec
    datasets = [dataset for split in SPLITS for dataset in getattr(selection, split) if dataset.labelled]
    examples = (example for dataset in datasets for example in dataset.examples)
    has_unanswerable = any(example.has_label and not example.answers for example in examples)
    return spec.model_copy(update={"no_answer": "on" if has_unanswerable else "off"})


def _save_untrained_model(model: OpenedModel, model_folder: Path, spec: ReaderSpec, folder: Path) -> None:
    """Store the model that was loaded from `model_folder` as the weights of the run in `folder`."""
    staging = folder / PARTIAL
    if model_folder != staging:  # A model that the recipe built is already there.
        if model.single:
            model.single.save_copy(staging)
        else:
            # Any generated questions that lie with the weights belong to the run that wrote them.
            shutil.copytree(model_folder, staging, ignore=shutil.ignore_patterns(QUESTIONS), dirs_exist_ok=True)
    write_inference_config(staging, spec.model_dump())
    flush_with_permissions(staging)
    shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
    staging.rename(folder / WEIGHTS)
    if model.single:
        model.single.link_logits(folder / WEIGHTS, model.single.weights_id)


def _prepared_event(device: Device, selection: SelectedData, with_tip: bool) -> Prepared:
    """The event that says that a run is ready, with its device and the library versions.

    Its `total_steps` is 0, which a training run then replaces. `with_tip` adds any advice on a faster precision.
    """
    return Prepared(
        total_steps=0,
        device=device.name,
        precision=device.precision,
        threads=torch.get_num_threads(),
        versions=library_versions(*_RECORDED_LIBRARIES),
        tip=precision_tip(device) if with_tip else None,
        excluded_from_training=selection.excluded_from_training,
    )
