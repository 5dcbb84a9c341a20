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
    exporting,
    form,
    generating,
    housekeeping,
    models,
    pages,
    probing,
    queue,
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
        self.index = Index(self.workspace, warn)

    def __repr__(self) -> str:
        return f"<Lab in {self.workspace.root}>"

    # Each method is a function of one of this package's modules, which takes the lab as its first argument.
    runs = reading.runs
    run = reading.run
    find = reading.find
    history = reading.history
    curves = reading.curves
    watcher = reading.watch_runs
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

    review = form.review_draft
    launch = form.launch_draft
    preview_draft = form.preview_draft
    cost_of_draft = form.describe_draft_cost
    write_search = form.write_search
    data_choices = form.data_choices

    compare = comparing.compare
    compare_by_dataset = comparing.compare_by_dataset
    diff = comparing.diff
    why = comparing.explain_difference
    matrix_of = comparing.run_score_matrix
    metric_titles = comparing.metric_titles
    plan_seeds = seeding.plan_seeds
    add_seeds = seeding.add_seeds
    unfinished_behind = seeding.unfinished_with_ancestors

    calibrate = run_reports.calibrate
    plot = run_reports.plot
    score_tables = run_reports.score_tables
    answer_sheet = run_reports.answer_sheet
    export_path = run_reports.export_path
    export = run_reports.export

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
    asker = models.answer_client
    predict = models.predict
    export_model = exporting.export_model

    sync = tracker_sync.sync

    label = housekeeping.label
    remove = cleanup.remove
    garbage = cleanup.find_garbage
    collect = cleanup.delete_garbage
    import_runs = housekeeping.import_runs
    machine_load = housekeeping.machine_load
    doctor = housekeeping.doctor
