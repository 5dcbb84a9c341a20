"""The process that gives each `--notify` command the JSON of its run or study."""

import sys
from typing import Any

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.reports.render.text import one_line


def about_run(lab: Lab, run_id: int) -> dict[str, Any]:
    run = lab.run(run_id)
    score = f", with an F1 of {run.f1:.2f}" if run.status == "done" and run.f1 is not None else ""
    remarks = filter(None, [run.error, *(warning["message"] for warning in run.warnings)])
    return run.as_dict() | {"text": one_line(" ".join([f"{run.title}: {run.status}{score}.", *remarks]))}


def about_study(lab: Lab, name: str) -> dict[str, Any]:
    from rqa_console.studies import outline

    progress = lab.studies().get(name)
    content: dict[str, Any] = {"study": name, "status": "failed", "active": False, "error": progress and progress.error}
    remarks: list[str] = []
    try:
        plan = lab.started_plan(name)
        cancelled = plan.having("cancelled", "ready") and not content["error"]
        content["status"] = "done" if plan.is_complete else "cancelled" if cancelled else "failed"
        content |= outline.as_dict(plan, lab.forecast_study(plan))
        remarks.append(f"{outline.summary(plan)}.")
        content["report"] = (report := lab.report(plan)).as_dict()
        remarks += next((section.verdict.sentences for section in report.in_order if plan.is_complete), ())
    except RqaError as error:
        content["error"] = str(error)
    text = " ".join([f"The study {name}: {content['status']}.", *remarks, content["error"] or ""])
    return content | {"text": one_line(text)}


if __name__ == "__main__":
    Lab(sys.argv[1], warn=print).send_notifications(about_run, about_study)
