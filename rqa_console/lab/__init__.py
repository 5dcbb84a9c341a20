"""The operations that the CLI and the console share, which are also the Python API:

    lab = Lab("~/experiments")
    run = lab.submit("finetune", model="distilbert/distilbert-base-uncased-distilled-squad", epochs=1)
    (run,) = lab.wait(run)
    print(run.f1)

Modules that load pydantic or numpy are imported where they are used, so that listing runs stays quick.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

from engine.arguments import with_checked_arguments
from rqa_console.lab import (
    cleanup,
    comparing,
    data,
    document_answering,
    exporting,
    generating,
    housekeeping,
    labelling,
    model_labels,
    models,
    pages,
    probing,
    queue,
    queue_control,
    reading,
    run_reports,
    scoring,
    seeding,
    studying,
    tracker_sync,
)
from rqa_console.store.index import Index
from rqa_console.workspace.paths import Workspace


@with_checked_arguments
class Lab:
    """A workspace, and everything that can be done in it.

    Wherever a method takes a run (`run`, `ref` or `refs`), give a `Run`, an id, or a name, which means the latest run
    of that name. Wherever it takes `data`, give a file or folder, a DataFrame, a `datasets.Dataset` or a list of dicts.
    A mistake, such as a wrong argument, raises `engine.errors.InputError`.
    """

    def __init__(
        self,
        workspace: str | Path | None = None,
        *,
        warn: Callable[[str], None] = warnings.warn,
        on_task: Callable[[str], None] = lambda task: None,
        progress: bool = True,
    ) -> None:
        """Open the workspace in this folder. By default that is $RQA_WORKSPACE, or else the current folder.

        `warn` is called with each warning, and `on_task` with a few words before each slow step. With `progress`,
        waiting shows a bar for each run, on standard error.
        """
        self.workspace = Workspace.at(workspace)
        self.warn = warn
        self.on_task = on_task
        self.progress = progress
        self.index = Index(self.workspace, warn)  # The database of runs, which it keeps in step with their folders.

    def __repr__(self) -> str:
        return f"<Lab in {self.workspace.root}>"

    # Each method is a function of one of this package's modules, which takes the lab as its first argument.
    # What only the commands or the console need is not listed here: they import it from its module.
    runs = reading.runs
    run = reading.run
    find = reading.find
    history = reading.history
    curves = reading.curves
    answers = reading.answers

    submit = queue.submit
    sweep = queue.sweep
    forecast = queue.forecast
    wait = queue.wait
    log = queue.log
    cancel = queue.cancel
    resume = queue.resume
    restart_queue = queue.restart_queue

    queue_state = queue_control.queue_state
    pause_queue = queue_control.pause_queue
    resume_queue = queue_control.resume_queue
    move_in_queue = queue_control.move_in_queue

    compare = comparing.compare
    compare_by_dataset = comparing.compare_by_dataset
    cascade = comparing.cascade
    diff = comparing.diff
    why = comparing.explain_difference
    plan_seeds = seeding.plan_seeds
    add_seeds = seeding.add_seeds

    calibrate = run_reports.calibrate
    plot = run_reports.plot

    probe = probing.probe
    probe_table = probing.probe_table

    studies = studying.studies
    unfinished_studies = studying.unfinished_studies
    plan_study = studying.plan_study
    run_study = studying.run_study
    forecast_study = studying.forecast_study
    time_study = studying.time_study
    wait_for_study = studying.wait_for_study
    cancel_study = studying.cancel_study
    report_study = studying.report_study

    study_page = pages.study_page
    comparison_page = pages.comparison_page

    score = scoring.score
    check_data = data.check_data
    convert = data.convert
    split = data.split
    fetch = data.fetch
    augment = data.augment

    label_set = labelling.label_set
    label_data = model_labels.label_data

    generate = generating.generate
    save_generated = generating.save_generated

    answerer = models.answerer
    predict = models.predict
    documents = document_answering.documents
    predict_documents = document_answering.predict_documents
    export_model = exporting.export_model

    sync = tracker_sync.sync

    label = housekeeping.label
    remove = cleanup.remove
    garbage = cleanup.find_garbage
    collect = cleanup.delete_garbage
    import_runs = housekeeping.import_runs
    doctor = housekeeping.doctor
