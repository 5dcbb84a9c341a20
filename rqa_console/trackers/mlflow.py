"""An MLflow experiment, on a server or in a local store."""

import hashlib
import logging
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import InputError
from rqa_console.reports.render.text import one_line
from rqa_console.trackers import settings_to_send
from rqa_console.trackers.locks import SyncLocks, lock_for
from rqa_console.trackers.mlflow_errors import explaining_errors
from rqa_console.trackers.mlflow_store import create_sqlite_store
from rqa_console.workspace.views import MetricValue, Run

_UUID = "rqa.uuid"
_STATUSES = {"done": "FINISHED", "failed": "FAILED", "running": "RUNNING", "queued": "SCHEDULED"}
_METRICS_IN_A_REQUEST, _LONGEST_VALUE = 1000, 500
# By itself MLflow reports its use to its makers, and tries a dead server for minutes.
_DEFAULTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
# MLflow takes a name of up to 250 characters that is also a relative path in its normal form.
_SEGMENT = r"[\w.\- ]*[\w-]"
_VALID_PART = re.compile(rf"{_SEGMENT}(/{_SEGMENT})*")
_LONGEST_PART = 200


class Mlflow:
    def __init__(self, uri: str, experiment: str, locks: SyncLocks) -> None:
        os.environ.update(_DEFAULTS | dict(os.environ))
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._uri = uri
        self._last_steps: dict[str, dict[str, int]] = {}
        # Two first syncs must not both create the store or the experiment.
        with lock_for(f"connecting to {experiment}"), explaining_errors(uri):
            create_sqlite_store(uri)
            self._client = client = MlflowClient(uri)
            found = client.get_experiment_by_name(experiment)
            found = found or client.get_experiment(client.create_experiment(experiment))
        _check_not_deleted(found)
        self._experiment = found.experiment_id
        # One store has many URIs, so the experiment is known by what the store says of it.
        locks.hold(f"{experiment} {found.experiment_id} {found.creation_time}")
        with explaining_errors(uri):
            self._runs = self._read_runs()

    def escape(self, part: str) -> str:
        """`C#` becomes `C_number_sign-` and a hash, which keeps it apart from any other name."""
        if _VALID_PART.fullmatch(part) and len(part) <= _LONGEST_PART:
            return part
        spelled = re.sub(r"[^\w-]", lambda sign: f" {unicodedata.name(sign[0], '').lower()}", part)
        digest = hashlib.sha256(part.encode()).hexdigest()[:8]
        return f"{spelled.replace(' ', '_')[: _LONGEST_PART - 9]}-{digest}"

    def last_steps(self, run: Run) -> Mapping[str, int]:
        if (uuid := run.record.uuid) not in self._last_steps:
            latest = self._runs[uuid].data.to_proto().metrics if uuid in self._runs else ()
            self._last_steps[uuid] = {metric.key: metric.step for metric in latest}
        return self._last_steps[uuid]

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """A run that someone has deleted in MLflow stays deleted, and takes nothing."""
        uuid = run.record.uuid
        if self._is_deleted(uuid):
            return 0
        try:
            with explaining_errors(self._uri):
                self._send(run, points)
        except InputError:
            # The experiment or the run may have been deleted since this sync began.
            with explaining_errors(self._uri):
                _check_not_deleted(self._client.get_experiment(self._experiment))
                self._runs = self._read_runs()
            if self._is_deleted(uuid):
                return 0
            raise
        return len(points)

    def _send(self, run: Run, points: Sequence[MetricValue]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client, uuid = self._client, run.record.uuid
        if uuid not in self._runs:
            self._runs[uuid] = client.create_run(
                self._experiment, _milliseconds(run.started), {_UUID: uuid}, one_line(run.name)
            )
        theirs = self._runs[uuid]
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
        status = _STATUSES.get(run.status, "KILLED")
        if status != theirs.info.status:
            if run.active:
                client.update_run(run_id, status)
            else:
                client.set_terminated(run_id, status, _milliseconds(run.ended))
            self._runs[uuid] = client.get_run(run_id)

    def _read_runs(self) -> dict[str, Any]:
        """The experiment's runs by rqa's UUID. If one is there twice, a copy that has not been deleted counts."""
        from mlflow.entities import ViewType

        runs: dict[str, Any] = {}
        for view in (ViewType.DELETED_ONLY, ViewType.ACTIVE_ONLY):
            token = None
            while True:
                page = self._client.search_runs([self._experiment], run_view_type=view, page_token=token)
                runs |= {one.data.tags.get(_UUID): one for one in page}
                token = page.token
                if not token:
                    break
        return runs

    def _is_deleted(self, uuid: str) -> bool:
        return uuid in self._runs and self._runs[uuid].info.lifecycle_stage == "deleted"


def _check_not_deleted(experiment: Any) -> None:
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {experiment.name!r} has been deleted, and its name is still taken.",
            f"Give another --experiment, or bring it back: mlflow experiments restore -x {experiment.experiment_id}",
        )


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
