"""The process that submits one run. It outlives a killed dispatcher, so no job is left without its ticket."""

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
from rqa_console.jobs.slurm.controller import slurm
from rqa_console.jobs.slurm.job import RunJob
from rqa_console.jobs.slurm.tickets import TRY_LATER, Ticket, ticket_folder, ticket_of
from rqa_console.jobs.submit.backend_choice import require_slurm
from rqa_console.workspace import journal
from rqa_console.workspace.config import OPTIONS_IN_USE, SlurmPolicy, read_config
from rqa_console.workspace.inputs import locate, needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_pinned
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.run_folder import RunFolder

_PASSING_FAULTS = (
    "unable to contact",
    "timed out",
    "temporarily",
    "zero bytes",
    "connection",
    "maxsubmit",
    "submitjobs",
)
_OPTION_OF_VARIABLE = {"timelimit": "time", "array-inx": "array", "no-requeue": "requeue"} | dict.fromkeys(
    ["mem-per-node", "mem-per-cpu", "mem-per-gpu"], "mem"
)
_SECONDS_TO_CHECKPOINT = 90
_REQUEUES = 10_000  # A job that gets nowhere stops itself long before.


def submit(workspace: Workspace, run: RunFolder) -> int:
    """Returns the exit status. Under the run's claim, so that a second submitter finds the first one's ticket."""
    with run.leased(wait_seconds=3) as held:
        if not held:
            return TRY_LATER
        if run.status() != "queued" or run.cancel_requested or ticket_of(workspace, run.id):
            return 0
        try:
            event = _sbatch(workspace, run)
        except InputError as error:
            event = Ended("failed", str(error))
        if event != run.last_event():
            journal.append(run.journal, event)
        return TRY_LATER if isinstance(event, Queued) and not event.job else 0


def _sbatch(workspace: Workspace, run: RunFolder) -> Queued | Ended:
    require_slurm(workspace)
    policy, folder = read_config(workspace.config).slurm, ticket_folder(workspace, run.id)
    name = f"rqa-{run.id}-{run.record.uuid[:8]}"
    job = RunJob(workspace.root, run.id, run.path.name, _fetch_for_the_nodes(workspace, run))
    # A folder with no ticket is from a submission that got no answer, and may have made a job after all.
    if folder.exists() and slurm("scancel", f"--user={os.getuid()}", f"--name={name}") is None:
        return Queued("waiting for Slurm's controller to answer")
    executor = SlurmExecutor(folder, max_num_timeout=_REQUEUES, python=f"{shlex.quote(sys.executable)} -P")
    executor.update_parameters(job_name=name, **sbatch_parameters(policy))
    for variable in _overriding(policy):
        del os.environ[variable]
    try:
        ticket = Ticket(run.id, executor.submit(job).job_id, folder)
    except (FailedJobError, FailedSubmissionError) as error:
        reason = " ".join(str(error).replace("sbatch: error: ", "").split())
        if any(fault in reason.lower() for fault in _PASSING_FAULTS):
            return Queued(f"waiting for Slurm to take its job ({reason})")
        shutil.rmtree(folder)
        return Ended("failed", f"Slurm refused its job: {reason}. Correct [slurm] in rqa.toml, and resume it.")
    ticket.write()
    return Queued("pending in Slurm", ticket.job)


def sbatch_parameters(policy: SlurmPolicy) -> dict[str, Any]:
    return {
        "partition": policy.partition,
        "account": policy.account,
        "gres": f"gpu:{policy.gpus}" if policy.gpus else None,
        "ntasks_per_node": 1,
        "cpus_per_task": policy.cpus,
        "mem": policy.memory,
        "time": policy.time,
        "signal_delay_s": min(_SECONDS_TO_CHECKPOINT, policy.time * 20),
        # Without the first line, a set-up line that fails would go unnoticed.
        "setup": ["set -e", *policy.setup, "set +e"],
        "additional_parameters": ({} if "no_requeue" in policy.sbatch_options else {"requeue": True})
        | policy.sbatch_options,
        # Slurm 22.05's srun does not inherit the first, and an option may have set the second to NONE.
        "srun_args": [f"--cpus-per-task={policy.cpus}", "--export=ALL"],
        "stderr_to_stdout": True,
        "wckey": None,
    }


def _overriding(policy: SlurmPolicy) -> list[str]:
    """The variables that would beat rqa.toml, since sbatch prefers them to a script's options."""
    parameters = sbatch_parameters(policy)
    names = [name for name, value in parameters.items() if value is not None] + list(
        parameters["additional_parameters"]
    )
    ours = {name.replace("_", "-") for name in names} | {*OPTIONS_IN_USE, "requeue", "clusters"}
    options = {
        name: name.removeprefix("SBATCH_").lower().replace("_", "-")
        for name in os.environ
        if name.startswith("SBATCH_")
    }
    return [name for name, option in options.items() if _OPTION_OF_VARIABLE.get(option, option) in ours]


def _fetch_for_the_nodes(workspace: Workspace, run: RunFolder) -> Path | None:
    """Download the run's models, since the nodes may have no network.

    Returns a shared copy of WordNet, if the login node's may be its own.
    """
    needed = needed_inputs(workspace, run)
    for source in chain(*needed.values()):
        if source.kind == "hub":
            locate(workspace, source)
    with using_pinned(workspace, needed.get(PLUGIN, ())):
        augmenter = parse_spec(run.record.spec, len(run.record.parents)).augmenter
        needs_wordnet = augmenter and augmenter.needs_wordnet
    if not needs_wordnet or not (found := Path(str(find_wordnet()))).is_dir():
        return None
    copy = workspace.internal / "wordnet"
    if not copy.exists():
        shutil.copytree(found, copy.with_suffix(".partial"), dirs_exist_ok=True).rename(copy)
    return copy


if __name__ == "__main__":
    root, run_id, folder_name = sys.argv[1:]
    if "SLURM_JOB_ID" in os.environ:  # Submitted from inside a job, whose allocation is not this one's.
        for variable in [name for name in os.environ if name.startswith("SLURM_") and name != "SLURM_CONF"]:
            del os.environ[variable]
    here = Workspace(Path(root))
    sys.exit(submit(here, RunFolder(int(run_id), here.runs / folder_name)))
