"""The process that runs each `--notify` command, with the JSON of its run or study on the command's input."""

import sys
from typing import TYPE_CHECKING, Any

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.lab.queue import send_notifications
from rqa_console.lab.studying import report_of_plan, started_plan
from rqa_console.reports.render.text import one_line

if TYPE_CHECKING:
    from rqa_console.studies.planning import Plan


def run_payload(lab: Lab, run_id: int) -> dict[str, Any]:
    """A run's JSON as `rqa ls --json` gives it, with a one-line summary for people under `text`."""
    run = lab.run(run_id)
    headline = f"{run.title}: {run.status}"
    if run.status == "done" and run.f1 is not None:
        headline += f", with an F1 of {run.f1:.2f}"
    sentences = [f"{headline}.", run.error or ""]
    sentences += [warning["message"] for warning in run.warnings]
    return run.as_dict() | {"text": one_line(" ".join(sentences))}


def study_payload(lab: Lab, name: str) -> dict[str, Any]:
    """A study's status, plan and report as JSON, with a one-line summary for people under `text`.

    If the plan or the report cannot be made, the reason is under `error`, and the rest is still sent.
    """
    from rqa_console.studies import outline

    progress = lab.studies().get(name)
    stored_error = progress.error if progress else None
    payload: dict[str, Any] = {"study": name, "status": "failed", "active": False, "error": stored_error}
    remarks: list[str] = []
    try:
        plan = started_plan(lab, name)
        payload["status"] = _final_status(plan, stored_error)
        payload |= outline.as_dict(plan, lab.forecast_study(plan))
        remarks.append(f"{outline.summary(plan)}.")
        report = report_of_plan(lab, plan)
        payload["report"] = report.as_dict()
        if plan.is_complete and report.in_order:
            first_section = report.in_order[0]  # The report's first table, whose conclusion goes into the summary.
            remarks += first_section.verdict.sentences
    except RqaError as error:
        payload["error"] = str(error)
    sentences = [f"The study {name}: {payload['status']}.", *remarks, payload["error"] or ""]
    return payload | {"text": one_line(" ".join(sentences))}


def _final_status(plan: "Plan", error: str | None) -> str:
    """How a study ended: "done", "cancelled" or "failed"."""
    if plan.is_complete:
        return "done"
    # A run that is "ready" could have been queued. If it was not, the study was stopped first.
    if not error and plan.having("cancelled", "ready"):
        return "cancelled"
    return "failed"


if __name__ == "__main__":
    send_notifications(Lab(sys.argv[1], warn=print), run_payload, study_payload)
