"""On a worker's PYTHONPATH, this puts a stand-in for training that starts in a tenth of torch's time.

The queue, the journal, the checksums and the order in which files are replaced are the real ones. The weights are a
function of the seed and the step, and are carried on from the checkpoint, so a resume from damaged ones would show.
"""

import sys
from types import SimpleNamespace


def execute(spec, inputs, folder, monitor):
    import json
    import shutil
    import time

    import numpy as np
    from safetensors.numpy import load_file, save_file

    from engine import events
    from engine.checksums import BLANK_CHECKSUM, seal_checkpoint
    from engine.errors import Stopped
    from engine.files import replacing, settle_on_disk
    from engine.run_files import CHECKPOINT, PARTIAL, WEIGHTS, read_checkpoint_info

    def save(step):
        if not (folder / WEIGHTS).exists():
            shutil.rmtree(folder / PARTIAL, ignore_errors=True)
            settle_on_disk(shutil.copytree(inputs.by_role["start"][0], folder / PARTIAL))
            (folder / PARTIAL).rename(folder / WEIGHTS)
        for path in (folder / WEIGHTS / "model.safetensors", folder / CHECKPOINT):
            with replacing(path) as partial:
                sealed = {"position": json.dumps({"step": step})} | BLANK_CHECKSUM if path.name == CHECKPOINT else None
                save_file({"weights": weights}, partial, sealed)
                if sealed:
                    seal_checkpoint(partial)
                settle_on_disk(partial)
        monitor.emit(events.Checkpointed(step))

    info = read_checkpoint_info(folder)
    done, weights = (info.step, load_file(folder / CHECKPOINT)["weights"]) if info else (0, np.full(4096, spec.seed))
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
        execute=execute, Inputs=lambda by_role, *_: SimpleNamespace(by_role=by_role)
    )
