"""Where a run's numbers came from, and the command that repeats it."""

import os
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from engine.display import format_count
from engine.spec import stored_spec
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.text import local_time
from rqa_console.reports.resolved import describe_chosen_settings
from rqa_console.reports.runs import format_run_time, format_slurm_job, format_steps
from rqa_console.workspace.costs import cost_of, describe_cost
from rqa_console.workspace.field_parsing import run_command, typed_fields
from rqa_console.workspace.record import PLUGIN, RunRecord
from rqa_console.workspace.run import Attempt, History, Run

if TYPE_CHECKING:
    from rqa_console.workspace.config import Prices

SHORT_HASH_LENGTH = 12


def repeat_command(run: Run) -> str:
    """The shell command that queues the same run again, with the plug-in files that it used."""
    parents = [str(parent.id or parent.uuid) for parent in run.record.parents]
    command = run_command(type(stored_spec(run.spec)), typed_fields(run), parents)
    plugins = (run.record.inputs or {}).get(PLUGIN, ())
    plugin_files = [plugin.name for plugin in plugins if plugin.kind == "file"]
    if plugin_files:
        return f"RQA_PLUGINS={shlex.quote(os.pathsep.join(plugin_files))} {command}"
    return command


def describe_run_facts(run: Run, history: History, prices: "Prices | None" = None) -> list[tuple[str, str]]:
    """The labelled lines that describe a run: its state, origin, inputs and machines. Empty ones are left out."""
    # Once a run has scores, its warnings are shown under the table of scores.
    warnings = [] if run.results else [warning["message"] for warning in run.warnings]
    rows = [
        *_state_rows(run, prices),
        *_origin_rows(run),
        *_input_rows(run.record),
        *_machine_rows(history),
        ("Warnings", "\n".join(warnings + history.notices)),
        ("Fingerprint", run.record.fingerprint),
        ("Folder", str(run.folder)),
    ]
    return [(label, text) for label, text in rows if text]


def _state_rows(run: Run, prices: "Prices | None") -> list[tuple[str, str]]:
    """Labelled lines on how far a run is, and on its tags and note."""
    reason = run.error or run.activity
    status = f"{run.status}: {reason}" if reason else run.status
    times = [f"submitted {local_time(run.created)}", format_run_time(run)]
    return [
        ("Status", status),
        ("Step", format_steps(run)),
        ("Time", ", ".join(filter(None, times))),
        ("Per question", "\n".join(f"{describe_cost(cost_of(run, split, prices))} ({split})" for split in run.cost)),
        ("Slurm job", format_slurm_job(run)),
        ("Tags", ", ".join(run.record.tags)),
        ("Note", run.record.note),
    ]


def _origin_rows(run: Run) -> list[tuple[str, str]]:
    """Labelled lines on a run's study, parents, base model and seed, and on the settings that rqa chose."""
    record = run.record
    rows = []
    if record.study:
        rows.append(("Study", f"{record.study.study}, stage {record.study.stage}"))
    rows.append(("Parents", ", ".join(f"run {parent.id or parent.uuid}" for parent in record.parents)))
    if record.model:
        version = f"revision {record.model.revision[:SHORT_HASH_LENGTH]}"
        if not record.model.has_revision:
            version = f"at {run.spec.get('endpoint')}"
        rows.append(("Model", f"{record.model.name} ({version})"))
    if stored_spec(run.spec).uses("seed"):
        rows.append(("Seed", str(run.spec["seed"])))
    rows.append(("Settings", "\n".join(describe_chosen_settings(run.spec, run.resolved))))
    return rows


def _input_rows(record: RunRecord) -> list[tuple[str, str]]:
    """Labelled lines on a run's data files and its other inputs, such as a teacher, with their hashes."""
    rows = []
    for split, files in record.data.items():
        lines = [f"{file.path} (sha256 {file.sha256[:SHORT_HASH_LENGTH]})" for file in files]
        rows.append((split.title(), "\n".join(lines)))
    for role, sources in (record.inputs or {}).items():  # A role is what inputs are used for, such as "teacher".
        if sources == record.starts:  # The parents or the base model, which have lines of their own.
            continue
        lines = []
        for source in sources:
            if source.run:
                lines.append(f"run {source.run}")
            else:
                commit_or_hash = source.revision[:SHORT_HASH_LENGTH]
                lines.append(f"{source.name} ({commit_or_hash or 'removed'})")
        rows.append((role.capitalize(), "\n".join(lines)))
    return rows


def _machine_rows(history: History) -> list[tuple[str, str]]:
    """Labelled lines on the device and the package versions of each attempt (start or resumption) of a run."""
    attempts = _attempts_on_a_device(history)
    devices = []
    for attempt in attempts:
        # An endpoint has no precision.
        threads = format_count(attempt.threads or 0, "thread" if attempt.precision else "concurrent request")
        line = ", ".join(filter(None, [attempt.device, attempt.precision, threads, f"on {attempt.host}"]))
        if len(attempts) > 1:
            line += f", from step {attempt.first_step:,}"
        devices.append(line)
    distinct_versions = dict.fromkeys(map(_package_versions, attempts))
    return [("Device", "\n".join(devices)), ("Versions", "\n".join(distinct_versions))]


def provenance_tables(runs: Sequence[Run], histories: Sequence[History]) -> list[Table]:
    """Tables of the data files, base models and machines that some runs used. Each is listed once."""
    data_rows = []
    model_rows = []
    for run in runs:
        for split, files in run.record.data.items():
            data_rows += [(split, file.path, file.sha256) for file in files]
        if run.record.model:
            model_rows.append((run.record.model.name, run.record.model.revision))

    machine_rows = []
    for history in histories:
        for attempt in _attempts_on_a_device(history):
            machine_rows.append((attempt.device or "", attempt.precision or "", _package_versions(attempt)))

    tables = [
        _table_of_distinct_rows("Data", ("Split", "File", "SHA-256"), sorted(data_rows)),
        _table_of_distinct_rows("Models", ("Model", "Revision"), model_rows),
        _table_of_distinct_rows("Machines", ("Device", "Precision", "Versions"), machine_rows),
    ]
    return [table for table in tables if table.rows]


def _table_of_distinct_rows(title: str, column_titles: Sequence[str], rows: Iterable[tuple[str, ...]]) -> Table:
    columns = [Column(column_title, wraps=True) for column_title in column_titles]
    return Table(title, columns, list(dict.fromkeys(rows)))


def _attempts_on_a_device(history: History) -> list[Attempt]:
    """The attempts that got as far as loading the model."""
    return [attempt for attempt in history.attempts if attempt.device]


def _package_versions(attempt: Attempt) -> str:
    return ", ".join(f"{name} {version}" for name, version in attempt.versions.items())
