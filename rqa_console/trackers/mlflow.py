"""An MLflow experiment, on a server or in a local store."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rqa_console.reports.render.text import one_line
from rqa_console.trackers import TrackerDown, settings_to_send
from rqa_console.trackers.mlflow_store import create_sqlite_store
from rqa_console.workspace.views import Point, Run

_UUID = "rqa.uuid"
_STATUSES = {"done": "FINISHED", "failed": "FAILED", "running": "RUNNING", "queued": "SCHEDULED"}
_METRICS_IN_A_REQUEST, _LONGEST_VALUE = 1000, 500
# By itself MLflow reports its use to its makers, and tries a dead server for minutes.
_DEFAULTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}


class Mlflow:
    def __init__(self, uri: str, experiment: str) -> None:
        os.environ.update(_DEFAULTS | dict(os.environ))
        from mlflow import MlflowClient
        from mlflow.entities import ViewType

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._uri, self._runs, self._last_steps = uri, dict[str, Any](), dict[str, dict[str, int]]()
        with self._reaching():
            create_sqlite_store(uri)
            self._client = client = MlflowClient(uri)
            found = client.get_experiment_by_name(experiment)
            self._experiment, page = found.experiment_id if found else client.create_experiment(experiment), None
            while page is None or page.token:
                page = client.search_runs(
                    [self._experiment], run_view_type=ViewType.ALL, page_token=page.token if page else None
                )
                self._runs |= {one.data.tags.get(_UUID): one for one in page}

    def last_steps(self, run: Run) -> Mapping[str, int]:
        if (uuid := run.record.uuid) not in self._last_steps:
            latest = self._runs[uuid].data.to_proto().metrics if uuid in self._runs else ()
            self._last_steps[uuid] = {metric.key: metric.step for metric in latest}
        return self._last_steps[uuid]

    def send(self, run: Run, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client, uuid = self._client, run.record.uuid
        with self._reaching():
            if uuid not in self._runs:
                self._runs[uuid] = client.create_run(
                    self._experiment, _milliseconds(run.started), {_UUID: uuid}, one_line(run.name)
                )
            theirs = self._runs[uuid]
            if theirs.info.lifecycle_stage == "deleted":  # Someone removed it there, and it stays removed.
                return
            run_id, tags = theirs.info.run_id, _tags(run)
            settings = {name: str(value)[:_LONGEST_VALUE] for name, value in settings_to_send(run).items()}
            new_params = [Param(name, value) for name, value in settings.items() if name not in theirs.data.params]
            new_tags = [RunTag(name, value) for name, value in tags.items() if theirs.data.tags.get(name, "") != value]
            if new_params or new_tags:
                client.log_batch(run_id, params=new_params, tags=new_tags)
                theirs.data.params.update(settings)
                theirs.data.tags.update(tags)
            for first in range(0, len(points), _METRICS_IN_A_REQUEST):
                some = points[first : first + _METRICS_IN_A_REQUEST]
                client.log_batch(run_id, [Metric(p.name, p.value, _milliseconds(p.time), p.step) for p in some])
                self._last_steps[uuid] |= {point.name: point.step for point in some}
            if (status := _STATUSES.get(run.status, "KILLED")) != theirs.info.status:
                client.update_run(run_id, status) if run.active else client.set_terminated(
                    run_id, status, _milliseconds(run.ended)
                )
                self._runs[uuid] = client.get_run(run_id)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # It lets the errors of its HTTP and database libraries through.
            cause = re.sub(r"//[^/@\s]*@", "//", f"MLflow at {self._uri} cannot be used: {one_line(str(error))[:300]}")
            raise TrackerDown(cause, "Nothing is lost: the same command sends what is missing.") from None


def _tags(run: Run) -> dict[str, str]:
    tags = {
        "mlflow.runName": run.name,
        "mlflow.note.content": run.note,
        "rqa.id": str(run.id),
        "rqa.status": run.status,
    }
    tags |= {"rqa.tags": ", ".join(run.tags), "rqa.study": run.study or "", "rqa.fingerprint": run.record.fingerprint}
    tags["rqa.warnings"] = " ".join(warning["message"] for warning in run.warnings)
    return {name: one_line(value)[:4000] for name, value in tags.items()}


def _milliseconds(seconds: float | None) -> int:
    return round(1000 * (seconds or 0))
