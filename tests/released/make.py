"""Make a release's archive, with that release's own code:

git worktree add /tmp/release COMMIT
PYTHONPATH=/tmp/release python tests/released/make.py tests/released/COMMIT.tar.gz
"""

import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import interface
import torch
import transformers

from rqa_console.jobs.launch import dispatcher_claim
from rqa_console.lab import Lab

PEOPLE = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
THINGS = ["engine", "bridge", "clock"]
WINDOWS = "--max-length 64 --overlap 8"
TRAINING = f"--train data.json --batch-size 4 --lr 0.01 {WINDOWS}"
SETTINGS = f"{TRAINING} --val data.json"
FINISHED = [
    f"baseline --model toy {SETTINGS} --epochs 1",
    f"finetune --from 1 {SETTINGS} --epochs 1 --augment rd --set clip=1 --set warmup=0.5",
    f"reptile --model toy {SETTINGS} --max-steps 4 --set tasks_per_round=2 --set inner_steps=2",
    f"mlm --from 1 {TRAINING} --epochs 1 --set val=",
    f"finetune --from 1 {SETTINGS} --epochs 1 --loss mentions --frozen-share 0.5",
    f"combine --from 2 --from 5 --val data.json {WINDOWS}",
    f"combine --from 2 --method average --val data.json {WINDOWS}",
    f"eval --from 6 --test data.json {WINDOWS}",
]
STOPPED = [
    f"finetune --from 1 {SETTINGS} --epochs 40 --eval-every 1000",
    f"reptile --from 1 {SETTINGS} --epochs 40 --set inner_steps=2 --set inner_optimizer=adam",
    f"mlm --from 1 {TRAINING} --epochs 120 --set val=",
]
QUEUED = f"combine --from 5 --val data.json {WINDOWS}"
STUDY = """
[defaults]
train = "data.json"
val = "data.json"
max_length = 64
overlap = 8
epochs = 1

[stages.start]
recipe = "baseline"
model = "toy"

[stages.tuned]
recipe = "finetune"
from = "start"
lr = [0.01, 0.03]

[stages.mixed]
recipe = "combine"
from = { best = "tuned" }
"""


def rqa(command):
    program = [sys.executable, "-c", "from rqa_console.cli.main import main; main()"]
    return json.loads(subprocess.check_output([*program, *command.split(), "--json"]))


def write_inputs():
    paragraphs = [
        {
            "context": f"{person} built the {thing} . we know it was {person} .",
            "qas": [
                {
                    "id": f"{person}-{thing}",
                    "question": f"who built the {thing} ?",
                    "answers": [{"text": person, "answer_start": 0}],
                }
            ],
        }
        for person in PEOPLE
        for thing in THINGS
    ]
    Path("data.json").write_text(json.dumps({"data": [{"title": "", "paragraphs": paragraphs}]}))
    Path("small.toml").write_text(STUDY)
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] built the we know it was who . ?".split()  # noqa: SIM905
    words += [word.lower() for word in PEOPLE + THINGS]
    transformers.DistilBertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained("toy")
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 64}
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    transformers.DistilBertForMaskedLM(config).save_pretrained("toy")


def make_runs(lab):
    for command in FINISHED:
        rqa(f"run {command}")
    rqa("study run small.toml")
    for command in STOPPED:
        run = rqa(f"run {command} --detach")["id"]
        while not lab.run(run).step:
            time.sleep(0.02)
        assert lab.wait(*lab.cancel(run))[0].status == "cancelled"


def forget_machine(root):
    """The database is made again afterwards, since it holds offsets into these files."""
    known = {str(root): "/workspace", sys.executable: "/venv/bin/python", socket.gethostname(): "box"}
    known[os.environ["PYTHONPATH"]] = "/rqa"
    for path in root.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".txt"):
            text = path.read_text()
            for private, public in known.items():
                text = text.replace(private, public)
            path.write_text(text)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    root = Path(tempfile.mkdtemp()).resolve()
    os.chdir(root)
    os.environ["OMP_NUM_THREADS"] = "1"
    lab = Lab(root)
    write_inputs()
    make_runs(lab)
    keys = {command: sorted(interface.key_paths(rqa(command))) for command in interface.JSON_COMMANDS}
    dispatcher = dispatcher_claim(lab.workspace)
    assert dispatcher.acquire(wait_seconds=30)
    rqa(f"run {QUEUED} --detach")
    forget_machine(root)
    lab.workspace.database.unlink()
    listed = [{key: value for key, value in run.items() if key != "folder"} for run in rqa("ls")]
    Path("ls.json").write_text(json.dumps(listed))
    described = {name: getattr(interface, name)() for name in ("flags", "defaults", "signatures")}
    Path("interface.json").write_text(json.dumps(described | {"keys": keys}))
    with tarfile.open(archive, "w:gz") as tar:
        kept = ["results.db", "runs", "toy", "data.json", "small.toml", "ls.json", "interface.json"]
        for name in (*kept, ".rqa/last-id", ".rqa/studies"):
            tar.add(name, filter=anonymous)
    dispatcher.release()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
