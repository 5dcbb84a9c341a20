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
from rqa_console.trackers.base import settings_to_send
from rqa_console.trackers.locks import SyncLocks, user_lock
from rqa_console.trackers.mlflow_errors import explaining_errors
from rqa_console.trackers.mlflow_store import create_sqlite_store
from rqa_console.workspace.curves import MetricValue
from rqa_console.workspace.run import Run

_UUID_TAG = "rqa.uuid"
_MLFLOW_STATUSES = {"done": "FINISHED", "failed": "FAILED", "running": "RUNNING", "queued": "SCHEDULED"}
_MAX_METRICS_PER_REQUEST = 1000
_MAX_PARAM_LENGTH = 500
_MAX_TAG_LENGTH = 4000
# By itself MLflow reports its use to its makers, and tries a dead server for minutes.
_DEFAULT_ENVIRONMENT_VARIABLES = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
# MLflow takes a name of up to 250 characters that is also a relative path in its normal form.
_SEGMENT = r"[\w.\- ]*[\w-]"
_VALID_PART = re.compile(rf"{_SEGMENT}(/{_SEGMENT})*")
_MAX_PART_LENGTH = 200


class Mlflow:
    """The `Tracker` for one MLflow experiment. MLflow's runs are matched with rqa's by a tag that holds the UUID."""

    def __init__(self, uri: str, experiment_name: str, locks: SyncLocks) -> None:
        """Connect, create the experiment if it does not exist, lock it for this sync, and list its runs."""
        for name, value in _DEFAULT_ENVIRONMENT_VARIABLES.items():  # Before the import, which reads them.
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._uri = uri
        self._last_steps: dict[str, dict[str, int]] = {}  # By run UUID, and then by series.
        # Two first syncs must not both create the store or the experiment.
        with user_lock(f"connecting to {experiment_name}"), explaining_errors(uri):
            create_sqlite_store(uri)
            self._client = MlflowClient(uri)
            experiment = self._client.get_experiment_by_name(experiment_name)
            if not experiment:
                experiment = self._client.get_experiment(self._client.create_experiment(experiment_name))
        _check_not_deleted(experiment)
        self._experiment_id = experiment.experiment_id
        # One store has many URIs, so the lock is named after what the store says of the experiment.
        locks.hold(f"{experiment_name} {experiment.experiment_id} {experiment.creation_time}")
        with explaining_errors(uri):
            self._mlflow_runs = self._read_mlflow_runs()

    def escape(self, part: str) -> str:
        """Make one part of a metric's `/`-separated name valid for MLflow. A valid part is left as it is.

        Refused characters are spelled out, and a hash keeps the result apart from other names. So `C#` becomes
        `C_number_sign-04022884`.
        """
        if _VALID_PART.fullmatch(part) and len(part) <= _MAX_PART_LENGTH:
            return part

        def spell_out(match: re.Match[str]) -> str:
            return "_" + unicodedata.name(match[0], "").lower().replace(" ", "_")

        spelled = re.sub(r"[^\w-]", spell_out, part)
        suffix = "-" + hashlib.sha256(part.encode()).hexdigest()[:8]
        return spelled[: _MAX_PART_LENGTH - len(suffix)] + suffix

    def last_steps(self, run: Run) -> Mapping[str, int]:
        """The last step that MLflow holds for each of the run's metrics, by name."""
        uuid = run.record.uuid
        if uuid not in self._last_steps:
            latest_metrics: Sequence[Any] = ()
            if uuid in self._mlflow_runs:
                latest_metrics = self._mlflow_runs[uuid].data.to_proto().metrics  # Only this form has the steps.
            self._last_steps[uuid] = {metric.key: metric.step for metric in latest_metrics}
        return self._last_steps[uuid]

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """Send the points and whatever else of the run has changed. Returns how many points were taken.

        A run that someone has deleted in MLflow stays deleted, and takes none.
        """
        uuid = run.record.uuid
        if self._is_deleted(uuid):
            return 0
        try:
            with explaining_errors(self._uri):
                self._create_if_missing(run)
                self._send_settings_and_tags(run)
                self._send_points(uuid, points)
                self._send_status(run)
        except InputError:
            # The cause may be that the experiment or the run was deleted since this sync began. A deleted experiment
            # gets a clearer error, and a deleted run is skipped.
            with explaining_errors(self._uri):
                _check_not_deleted(self._client.get_experiment(self._experiment_id))
                self._mlflow_runs = self._read_mlflow_runs()
            if self._is_deleted(uuid):
                return 0
            raise
        return len(points)

    def _create_if_missing(self, run: Run) -> None:
        """Create the run's counterpart in MLflow, tagged with the run's UUID, unless it has one."""
        uuid = run.record.uuid
        if uuid not in self._mlflow_runs:
            self._mlflow_runs[uuid] = self._client.create_run(
                self._experiment_id, _to_milliseconds(run.started), {_UUID_TAG: uuid}, one_line(run.name)
            )

    def _send_settings_and_tags(self, run: Run) -> None:
        """Send the settings that MLflow lacks, as its params, and the tags that differ from those that it holds."""
        from mlflow.entities import Param, RunTag

        mlflow_run = self._mlflow_runs[run.record.uuid]
        stored = mlflow_run.data
        tags = _tags_to_send(run)
        params = {name: str(value)[:_MAX_PARAM_LENGTH] for name, value in settings_to_send(run).items()}
        new_params = [Param(name, value) for name, value in params.items() if name not in stored.params]
        changed_tags = [RunTag(name, value) for name, value in tags.items() if stored.tags.get(name, "") != value]
        if new_params or changed_tags:
            self._client.log_batch(mlflow_run.info.run_id, params=new_params, tags=changed_tags)
            # Update the cached copy, so that the next call does not send these again.
            stored.params.update(params)
            stored.tags.update(tags)

    def _send_points(self, uuid: str, points: Sequence[MetricValue]) -> None:
        """Send a run's metric values in batches that MLflow accepts, noting each metric's last step that was sent."""
        from mlflow.entities import Metric

        mlflow_id = self._mlflow_runs[uuid].info.run_id
        for start in range(0, len(points), _MAX_METRICS_PER_REQUEST):
            batch = points[start : start + _MAX_METRICS_PER_REQUEST]
            metrics = [Metric(point.name, point.value, _to_milliseconds(point.time), point.step) for point in batch]
            self._client.log_batch(mlflow_id, metrics)
            self._last_steps[uuid] |= {point.name: point.step for point in batch}

    def _send_status(self, run: Run) -> None:
        """Update the run's status in MLflow if it differs. A cancelled or interrupted run shows as KILLED."""
        uuid = run.record.uuid
        info = self._mlflow_runs[uuid].info
        status = _MLFLOW_STATUSES.get(run.status, "KILLED")
        if status == info.status:
            return
        if run.active:
            self._client.update_run(info.run_id, status)
        else:
            self._client.set_terminated(info.run_id, status, _to_milliseconds(run.ended))
        self._mlflow_runs[uuid] = self._client.get_run(info.run_id)

    def _read_mlflow_runs(self) -> dict[str, Any]:
        """The experiment's runs by rqa's UUID. If one is there twice, a copy that has not been deleted counts."""
        from mlflow.entities import ViewType

        runs: dict[str, Any] = {}
        for view in (ViewType.DELETED_ONLY, ViewType.ACTIVE_ONLY):  # The active come last, to overwrite the deleted.
            page_token = None
            while True:
                page = self._client.search_runs([self._experiment_id], run_view_type=view, page_token=page_token)
                runs |= {mlflow_run.data.tags.get(_UUID_TAG): mlflow_run for mlflow_run in page}
                page_token = page.token
                if not page_token:
                    break
        return runs

    def _is_deleted(self, uuid: str) -> bool:
        return uuid in self._mlflow_runs and self._mlflow_runs[uuid].info.lifecycle_stage == "deleted"


def _check_not_deleted(experiment: Any) -> None:
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {experiment.name!r} has been deleted, and its name is still taken.",
            f"Give another --experiment, or bring it back: mlflow experiments restore -x {experiment.experiment_id}",
        )


def _tags_to_send(run: Run) -> dict[str, str]:
    """A run's labels, status and warnings as MLflow tags, each on one line and cut to a length that MLflow accepts."""
    tags = {
        "mlflow.runName": run.name,
        "mlflow.note.content": run.note,
        "rqa.id": str(run.id),
        "rqa.status": run.status,
        "rqa.tags": ", ".join(run.tags),
        "rqa.study": run.study or "",
        "rqa.fingerprint": run.record.fingerprint,
        "rqa.warnings": " ".join(warning["message"] for warning in run.warnings),
    }
    return {name: one_line(value)[:_MAX_TAG_LENGTH] for name, value in tags.items()}


def _to_milliseconds(seconds: float | None) -> int:
    return round(1000 * (seconds or 0))
