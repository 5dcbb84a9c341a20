"""Where a run's numbers came from, and the command that repeats it."""

import os
import shlex
from collections.abc import Iterable, Sequence

from engine.spec import stored_spec
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.text import moment
from rqa_console.reports.resolved import resolved_lines
from rqa_console.reports.runs import placement, steps, timing
from rqa_console.workspace.field_parsing import run_command, typed_fields
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.views import History, Run


def repeat_command(run: Run) -> str:
    parents = [str(parent.id or parent.uuid) for parent in run.record.parents]
    files = [source.name for source in (run.record.inputs or {}).get(PLUGIN, ()) if source.kind == "file"]
    plugins = f"RQA_PLUGINS={shlex.quote(os.pathsep.join(files))} " if files else ""
    return plugins + run_command(type(stored_spec(run.spec)), typed_fields(run), parents)


def facts(run: Run, history: History) -> list[tuple[str, str]]:
    record = run.record
    found = [
        ("Status", f"{run.status}: {why}" if (why := run.error or run.activity) else run.status),
        ("Step", steps(run)),
        ("Time", f"submitted {moment(run.created)}" + (f", {took}" if (took := timing(run)) else "")),
        ("Slurm job", placement(run)),
        ("Tags", ", ".join(record.tags)),
        ("Note", record.note),
        ("Study", f"{record.study.study}, stage {record.study.stage}" if record.study else ""),
        ("Parents", ", ".join(f"run {parent.id or parent.uuid}" for parent in record.parents)),
        ("Model", f"{record.model.name} (revision {record.model.revision[:12]})" if record.model else ""),
        ("Seed", str(run.spec["seed"]) if record.starts else ""),
        ("Settings", "\n".join(resolved_lines(run.spec, run.resolved))),
    ]
    for split, files in record.data.items():
        found.append((split.title(), "\n".join(f"{file.path} (sha256 {file.sha256[:12]})" for file in files)))
    for role, sources in (record.inputs or {}).items():
        named = (f"run {s.run}" if s.run else f"{s.name} ({s.revision[:12] or 'removed'})" for s in sources)
        found += [(role.capitalize(), "\n".join(named))] if sources != record.starts else []
    prepared = [attempt for attempt in history.attempts if attempt.device]
    machines = [
        f"{attempt.device}, {attempt.precision}, {attempt.threads} threads, on {attempt.host}"
        + (f", from step {attempt.first_step:,}" if len(prepared) > 1 else "")
        for attempt in prepared
    ]
    versions = [", ".join(f"{name} {version}" for name, version in attempt.versions.items()) for attempt in prepared]
    found += [
        ("Device", "\n".join(machines)),
        ("Versions", "\n".join(dict.fromkeys(versions))),
        (
            "Warnings",
            "\n".join([*(warning["message"] for warning in run.warnings if not run.results), *history.notices]),
        ),
        ("Fingerprint", record.fingerprint),
        ("Folder", str(run.folder)),
    ]
    return [(label, text) for label, text in found if text]


def provenance_tables(runs: Sequence[Run], histories: Sequence[History]) -> list[Table]:
    """The data, the models and the machines behind some runs, each once."""

    def table(title: str, names: Sequence[str], rows: Iterable[tuple[str, ...]]) -> Table:
        return Table(title, [Column(name, wraps=True) for name in names], list(dict.fromkeys(rows)))

    files = ((split, file) for run in runs for split, files in run.record.data.items() for file in files)
    attempts = (attempt for history in histories for attempt in history.attempts if attempt.device)
    tables = [
        table("Data", ("Split", "File", "SHA-256"), sorted((split, file.path, file.sha256) for split, file in files)),
        table("Models", ("Model", "Revision"), ((m.name, m.revision) for run in runs if (m := run.record.model))),
        table(
            "Machines",
            ("Device", "Precision", "Versions"),
            ((a.device or "", a.precision or "", ", ".join(map(" ".join, a.versions.items()))) for a in attempts),
        ),
    ]
    return [table for table in tables if table.rows]
