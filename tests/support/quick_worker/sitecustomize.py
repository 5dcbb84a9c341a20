"""On a worker's PYTHONPATH, this puts a stand-in for training that starts in a tenth of torch's time.

The queue, the journal, the checksums and the order in which files are replaced are the real ones. The weights are a
function of the seed and the step, and are carried on from the checkpoint, so a resume from damaged ones would show.
A plug-in's spec may add an `offset` to them, which shows the version of the plug-in that the worker loaded.
"""

import sys
from types import SimpleNamespace


def execute(spec, inputs, folder, monitor):
    pretend = generate if spec.recipe == "generate" else train
    pretend(spec, inputs, folder, monitor)


def copy_start(inputs, folder):
    """Returns a copy of the starting model, which is yet to be renamed to `best/`."""
    import shutil

    from engine.checksums import EXPORT_CHECKSUMS
    from engine.run_files import PARTIAL, QUESTIONS

    shutil.rmtree(folder / PARTIAL, ignore_errors=True)
    not_saved = shutil.ignore_patterns(EXPORT_CHECKSUMS, QUESTIONS)
    return shutil.copytree(inputs.by_role["start"][0], folder / PARTIAL, ignore=not_saved)


def generate(spec, inputs, folder, monitor):
    """It writes 20 questions that name the seed."""
    import time

    from engine.data.examples import Example
    from engine.data.io.writing import write_squad
    from engine.files import delete_safely, flush_with_permissions
    from engine.run_files import QUESTIONS, WEIGHTS

    progress = monitor.task("generating questions")
    examples = []
    for number in range(20):
        time.sleep(0.02)
        progress(number, 20)
        examples.append(Example(str(number), f"Who built mill {number} of {spec.seed}?", "Ada did.", ("Ada",)))
    made = copy_start(inputs, folder)
    write_squad(made / QUESTIONS, examples)
    flush_with_permissions(made)
    delete_safely(folder / WEIGHTS)
    made.rename(folder / WEIGHTS)


def train(spec, inputs, folder, monitor):
    import json
    import time

    import numpy as np
    from safetensors.numpy import load_file, save_file

    from engine import events
    from engine.checksums import BLANK_CHECKSUM, seal_checkpoint
    from engine.errors import Stopped
    from engine.files import atomic_write, flush_with_permissions
    from engine.run_files import CHECKPOINT, WEIGHTS, read_checkpoint_info

    def save(step):
        if not (folder / WEIGHTS).exists():
            made = copy_start(inputs, folder)
            flush_with_permissions(made)
            made.rename(folder / WEIGHTS)
        for path in (folder / WEIGHTS / "model.safetensors", folder / CHECKPOINT):
            with atomic_write(path) as partial:
                sealed = {"position": json.dumps({"step": step})} | BLANK_CHECKSUM if path.name == CHECKPOINT else None
                save_file({"weights": weights}, partial, sealed)
                if sealed:
                    seal_checkpoint(partial)
                flush_with_permissions(partial)
        monitor.emit(events.Checkpointed(step))

    info = read_checkpoint_info(folder)
    if info:
        done, weights = info.step, load_file(folder / CHECKPOINT)["weights"]
    else:
        done, weights = 0, np.full(4096, spec.seed + getattr(spec, "offset", 0))
    monitor.emit(events.Prepared(spec.max_steps, "CPU", "float32", 1, {}))
    for step in range(done + 1, spec.max_steps + 1):
        time.sleep(0.02)
        weights = weights + step
        monitor.emit(events.Stepped(step, 1 / step, spec.lr, 1.0, 1.0))
        if step % 5 == 0 or step == spec.max_steps or monitor.should_stop():
            save(step)
            if monitor.should_stop():
                raise Stopped
    score = {"split": "val", "dataset": "all", "decoder": "exact", "f1": float(weights.mean()), "em": 0.0, "n": 1}
    monitor.emit(events.Scored(spec.max_steps, [score]))


if "rqa_console.jobs.worker" in sys.orig_argv:
    sys.modules["engine.run"] = SimpleNamespace(
        execute=execute, import_ahead=lambda: None, Inputs=lambda by_role, *_: SimpleNamespace(by_role=by_role)
    )
