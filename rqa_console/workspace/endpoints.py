"""The rules for runs that send data to an endpoint: whose they must be, and which key they get."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from engine.errors import InputError
from engine.prompting.api_key import KEY_VARIABLE, api_key
from engine.workload import Workload
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.signature import signature_of

KEY_ID = "RQA_API_KEY_ID"
"""The name under which a run's recorded variables say which key its submitter had. They never hold the key itself."""


def endpoint_host(spec: Mapping[str, Any]) -> str | None:
    """The host that a run with this stored spec sends its data to, or None if it sends none."""
    endpoint = spec.get("endpoint") if spec["recipe"] == "prompt" else None
    if not endpoint:
        return None
    try:
        return urlsplit(str(endpoint)).netloc or "its endpoint"
    except ValueError:  # The record has been edited.
        return "its endpoint"


def key_id(workspace: Workspace) -> str | None:
    """A name for this process's API key that reveals nothing of it, or None if the process has none.

    It lets a run be started only with the key that it was queued with. Another key may be for another host.
    """
    key = api_key()
    return signature_of(workspace, [KEY_VARIABLE, key]).decode() if key else None


def waiting_for_key(run_id: int) -> str:
    """Why a run waits if the dispatcher has another API key than the run was queued with."""
    return f"waiting for its key: run `rqa wait {run_id}` in a shell that has the same {KEY_VARIABLE}"


def require_own_endpoint(workspace: Workspace, run: RunFolder, spec: Mapping[str, Any]) -> None:
    """Raise if `spec`, which is to be used as the run's, names an endpoint that this user did not choose.

    Anyone who can write to the workspace can change a run's record, or its copy in the database.
    """
    host = endpoint_host(spec)
    if host and not (run.record.spec == spec and run.is_signed(workspace)):
        raise InputError(
            f"Run {run.id} sends data and your {KEY_VARIABLE} to {host}, but rqa cannot tell that you queued it here.",
            f"If you trust that host, make a run of your own with the command that `rqa show {run.id}` prints.",
        )


def require_reusable_endpoint(workspace: Workspace, run: RunFolder, spec: Mapping[str, Any]) -> None:
    """Raise unless new requests may go to the run's endpoint, though the user has not typed its address this time.

    The run must be the user's own, and this process must have the run's key. Another may be for another host.
    """
    require_own_endpoint(workspace, run, spec)
    runs_key_id = run.record.launch_env.environment.get(KEY_ID)
    if endpoint_host(spec) and runs_key_id != key_id(workspace):
        hint = "Set that key" if runs_key_id else f"It had none, so unset {KEY_VARIABLE}"
        raise InputError(
            f"Run {run.id} was made with another {KEY_VARIABLE} than this shell has.",
            f"{hint}, or repeat the run from this shell, which sends nothing again: see `rqa show {run.id}`.",
        )


def describe_sending(runs: Iterable[tuple[Mapping[str, Any], Workload | None]]) -> list[str]:
    """A sentence for each host that is about to get data, from each run's spec and estimated work."""
    totals: dict[str, int] = {}
    for spec, workload in runs:
        host = endpoint_host(spec)
        if host:
            totals[host] = totals.get(host, 0) + (workload.scored_tokens if workload else 0)
    with_key = f", with your {KEY_VARIABLE}" if api_key() else ""
    sentences = []
    for host, tokens in totals.items():
        rounded = int(float(f"{tokens:.2g}"))
        amount = f"about {rounded:,} tokens of " if tokens else ""
        sentences.append(f"This sends {amount}your data to {host}{with_key}. Cached requests are not sent again.")
    return sentences
