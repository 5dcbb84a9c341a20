"""The process that submits one run to Slurm. It outlives a killed dispatcher, so no job is left without its ticket."""

import os
import shlex
import shutil
import sys
from itertools import chain
from pathlib import Path
from typing import Any

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError

from engine.augment.wordnet import find_wordnet
from engine.errors import InputError
from engine.events import Ended, Queued
from engine.spec import parse_spec
from rqa_console.jobs.slurm.controller import run_slurm
from rqa_console.jobs.slurm.job import RunJob
from rqa_console.jobs.slurm.tickets import TRY_LATER, Ticket, read_ticket, ticket_folder
from rqa_console.jobs.submit.backend_choice import require_slurm
from rqa_console.workspace import journal
from rqa_console.workspace.config import OPTIONS_IN_USE, SlurmPolicy, read_config
from rqa_console.workspace.inputs import locate, needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_recorded_plugins
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.run_folder import RunFolder

# Words in an error of sbatch that show it to be temporary: the controller is unreachable, or a job limit is reached.
_TEMPORARY_ERROR_WORDS = (
    "unable to contact",
    "timed out",
    "temporarily",
    "zero bytes",
    "connection",
    "maxsubmit",
    "submitjobs",
)
# The SBATCH_* variables that are not named after the option that they set.
_OPTION_BY_VARIABLE = {
    "timelimit": "time",
    "array-inx": "array",
    "no-requeue": "requeue",
    "mem-per-node": "mem",
    "mem-per-cpu": "mem",
    "mem-per-gpu": "mem",
}
_SECONDS_TO_CHECKPOINT = 90
_MAX_REQUEUES = 10_000  # A job that makes no progress stops itself long before.


def submit(workspace: Workspace, run: RunFolder) -> int:
    """Submit a queued run and note the result in its journal. Returns the process's exit status: 0 or TRY_LATER."""
    # The run's lock is held throughout, so that a second submitter finds the first one's ticket: its stored job id.
    with run.leased(wait_seconds=3) as got_lock:
        if not got_lock:
            return TRY_LATER
        if run.status() != "queued" or run.cancel_requested or read_ticket(workspace, run.id):
            return 0
        try:
            event = _submit_job(workspace, run)
        except InputError as error:
            event = Ended("failed", str(error))
        if event != run.last_event():
            journal.append(run.journal, event)
        still_needs_a_job = isinstance(event, Queued) and not event.job
        return TRY_LATER if still_needs_a_job else 0


def _submit_job(workspace: Workspace, run: RunFolder) -> Queued | Ended:
    """Call sbatch through submitit, and store the job's id in a `Ticket`. Returns the event for the run's event log."""
    require_slurm(workspace)
    policy = read_config(workspace.config).slurm
    folder = ticket_folder(workspace, run.id)
    job_name = f"rqa-{run.id}-{run.record.uuid[:8]}"
    _download_models(workspace, run)
    job = RunJob(workspace.root, run.id, run.path.name, wordnet=_share_wordnet(workspace, run))

    # If the job's folder exists already, an earlier sbatch got no answer. It may have made a job, which is cancelled.
    if folder.exists():
        output = run_slurm("scancel", f"--user={os.getuid()}", f"--name={job_name}")
        if output is None:
            return Queued("waiting for Slurm's controller to answer")

    executor = SlurmExecutor(folder, max_num_timeout=_MAX_REQUEUES, python=f"{shlex.quote(sys.executable)} -P")
    executor.update_parameters(job_name=job_name, **sbatch_parameters(policy))
    for variable in _conflicting_variables(policy):
        del os.environ[variable]  # sbatch would prefer it to the option that rqa sets.
    try:
        job_id = executor.submit(job).job_id
    except (FailedJobError, FailedSubmissionError) as error:
        reason = " ".join(str(error).replace("sbatch: error: ", "").split())
        if any(words in reason.lower() for words in _TEMPORARY_ERROR_WORDS):
            return Queued(f"waiting for Slurm to take its job ({reason})")
        shutil.rmtree(folder)
        return Ended("failed", f"Slurm refused the job: {reason}. Correct [slurm] in rqa.toml, and resume the run.")
    Ticket(run.id, job_id, folder).write()
    return Queued("pending in Slurm", job_id)


def sbatch_parameters(policy: SlurmPolicy) -> dict[str, Any]:
    """Translate [slurm] in rqa.toml into the parameters of submitit's executor."""
    extra_options: dict[str, Any] = {}
    if "no_requeue" not in policy.sbatch_options:
        extra_options["requeue"] = True
    extra_options.update(policy.sbatch_options)
    third_of_time_limit_seconds = policy.time * 60 // 3
    return {
        "partition": policy.partition,
        "account": policy.account,
        "gres": f"gpu:{policy.gpus}" if policy.gpus else None,
        "ntasks_per_node": 1,
        "cpus_per_task": policy.cpus,
        "mem": policy.memory,
        "time": policy.time,
        # How long before the time limit Slurm signals the job, so that its worker can write a checkpoint.
        "signal_delay_s": min(_SECONDS_TO_CHECKPOINT, third_of_time_limit_seconds),
        # Without `set -e`, a set-up line that fails would go unnoticed.
        "setup": ["set -e", *policy.setup, "set +e"],
        "additional_parameters": extra_options,
        # Slurm 22.05's srun does not inherit --cpus-per-task, and a user's option may have set --export to NONE.
        "srun_args": [f"--cpus-per-task={policy.cpus}", "--export=ALL"],
        "stderr_to_stdout": True,
        "wckey": None,  # Slurm's accounting label, which submitit would otherwise set to its own name.
    }


def _conflicting_variables(policy: SlurmPolicy) -> list[str]:
    """The SBATCH_* variables that would override an option that rqa sets. sbatch prefers them to a script's options."""
    parameters = sbatch_parameters(policy)
    names = [name for name, value in parameters.items() if value is not None]
    names.extend(parameters["additional_parameters"])
    options_set_by_rqa = {name.replace("_", "-") for name in names} | {*OPTIONS_IN_USE, "requeue", "clusters"}

    conflicting = []
    for variable in os.environ:
        if variable.startswith("SBATCH_"):
            name = variable.removeprefix("SBATCH_").lower().replace("_", "-")
            # A few variables are not named after their option, as SBATCH_TIMELIMIT sets --time.
            if _OPTION_BY_VARIABLE.get(name, name) in options_set_by_rqa:
                conflicting.append(variable)
    return conflicting


def _download_models(workspace: Workspace, run: RunFolder) -> None:
    """Download the run's models from the Hub now, since the nodes may have no network."""
    for source in chain(*needed_inputs(workspace, run).values()):
        if source.kind == "hub":
            locate(workspace, source)


def _share_wordnet(workspace: Workspace, run: RunFolder) -> Path | None:
    """If the run needs WordNet, copy it into the workspace and return the copy. The nodes may not have it installed."""
    # The spec may use plug-ins, so they are loaded as they were when the run was queued.
    with using_recorded_plugins(workspace, needed_inputs(workspace, run).get(PLUGIN, ())):
        augmenter = parse_spec(run.record.spec, len(run.record.parents)).augmenter
        if not augmenter or not augmenter.needs_wordnet:
            return None
    installed = Path(str(find_wordnet()))
    if not installed.is_dir():
        return None
    copy = workspace.internal / "wordnet"
    if not copy.exists():
        partial = copy.with_suffix(".partial")
        shutil.copytree(installed, partial, dirs_exist_ok=True)
        partial.rename(copy)
    return copy


def main() -> None:
    """Submit a run. The arguments are WORKSPACE RUN_ID FOLDER_NAME."""
    root, run_id, folder_name = sys.argv[1:]
    if "SLURM_JOB_ID" in os.environ:  # rqa was started inside a job, whose allocation the new job must not inherit.
        for variable in list(os.environ):
            if variable.startswith("SLURM_") and variable != "SLURM_CONF":
                del os.environ[variable]
    workspace = Workspace(Path(root))
    sys.exit(submit(workspace, RunFolder(int(run_id), workspace.runs / folder_name)))


if __name__ == "__main__":
    main()
