"""The verbs that the commands and the console share. Also the Python API:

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
    comparing,
    composing,
    data,
    exporting,
    generating,
    housekeeping,
    models,
    pages,
    probing,
    queue,
    reading,
    reports,
    scoring,
    seeding,
    studying,
)
from rqa_console.store.index import Index
from rqa_console.workspace.paths import Workspace


@with_checked_arguments
class Lab:
    """A workspace, and everything that can be done in it. Each verb is a function that takes the lab first."""

    def __init__(
        self,
        workspace: str | Path | None = None,
        *,
        warn: Callable[[str], None] = warnings.warn,
        on_task: Callable[[str], None] = lambda task: None,
        progress: bool = True,
    ) -> None:
        """With `progress`, waiting shows a bar for each run, on standard error."""
        self.workspace, self.warn, self.on_task = Workspace.at(workspace), warn, on_task
        self.index, self.progress = Index(self.workspace, warn), progress

    def __repr__(self) -> str:
        return f"<Lab in {self.workspace.root}>"

    runs = reading.runs
    run = reading.run
    find = reading.find
    history = reading.history
    curves = reading.curves
    watcher = reading.watcher
    answers = reading.answers

    submit = queue.submit
    sweep = queue.sweep
    forecast = queue.forecast
    send_notifications = queue.send_notifications
    follow = queue.follow
    wait = queue.wait
    wait_for_queue = queue.wait_for_queue
    log = queue.log
    log_tail = queue.log_tail
    cancel = queue.cancel
    resume = queue.resume
    restart_queue = queue.restart_queue
    is_stranded = queue.is_stranded

    review = composing.review
    launch = composing.launch
    preview_draft = composing.preview_draft
    cost_of_draft = composing.cost_of_draft
    write_search = composing.write_search
    data_choices = composing.data_choices

    compare = comparing.compare
    compare_by_dataset = comparing.compare_by_dataset
    diff = comparing.diff
    why = comparing.why
    matrix_of = comparing.matrix_of
    metric_titles = comparing.metric_titles
    plan_seeds = seeding.plan_seeds
    add_seeds = seeding.add_seeds
    unfinished_behind = seeding.unfinished_behind

    calibrate = reports.calibrate
    plot = reports.plot
    score_tables = reports.score_tables
    answer_sheet = reports.answer_sheet
    export_path = reports.export_path
    export = reports.export

    probe = probing.probe
    probe_table = probing.probe_table

    studies = studying.studies
    unfinished_studies = studying.unfinished_studies
    known_studies = studying.known_studies
    plan_study = studying.plan_study
    started_plan = studying.started_plan
    run_study = studying.run_study
    forecast_study = studying.forecast_study
    time_study = studying.time_study
    wait_for_study = studying.wait_for_study
    cancel_study = studying.cancel_study
    report_study = studying.report_study
    current_plan = studying.current_plan
    report = studying.report

    study_page = pages.study_page
    comparison_page = pages.comparison_page

    score = scoring.score
    read_data = data.read_data
    preview_example = data.preview_example
    check_data = data.check_data
    check_output = data.check_output
    convert = data.convert
    split = data.split
    fetch = data.fetch
    augment = data.augment
    preview_augmentation = data.preview_augmentation

    generate = generating.generate
    save_generated = generating.save_generated

    answerer = models.answerer
    asker = models.asker
    predict = models.predict
    export_model = exporting.export_model

    sync = exporting.sync

    label = housekeeping.label
    remove = housekeeping.remove
    garbage = housekeeping.garbage
    collect = housekeeping.collect
    import_runs = housekeeping.import_runs
    machine_load = housekeeping.machine_load
    doctor = housekeeping.doctor
