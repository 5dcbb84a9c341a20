"""Make a release's archive, with that release's own code:

git worktree add /tmp/release COMMIT
PYTHONPATH=/tmp/release python tests/released/make.py tests/released/COMMIT.tar.gz

With `--paper` after the name, the archive instead holds the study `paper`, scaled down, on invented data. That needs
WordNet. The commands here suit the latest release, and git has those that made the earlier archives.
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

from rqa_console.jobs.launch import dispatcher_lease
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
    f"generate --model toy --generator generator --train data.json --min-f1 0 --set val= {WINDOWS}",
    f"finetune --from 1 {TRAINING} --epochs 1 --teacher 6 --set generated=9 --val mixed.json --set keep=last",
    f"finetune --from 1 {TRAINING} --epochs 1 --folds 3 --fold 2",
    f"eval --from 1 --val mixed.json {WINDOWS}",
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

[stages.searched]
recipe = "finetune"
from = "start"
search = { trials = 3, lr = { log = [1e-3, 1e-1] } }
"""


def rqa(command):
    program = [sys.executable, "-c", "from rqa_console.cli.main import main; main()"]
    return json.loads(subprocess.check_output([*program, *command.split(), "--json"]))


def write_data(path, ending, unanswerable=()):
    """A document for each person. `ending` keeps the file's passages apart from other files'."""
    articles = []
    for person in PEOPLE:
        paragraphs = []
        for thing in THINGS:
            answers = [] if thing in unanswerable else [{"text": person, "answer_start": 0}]
            question = {"id": f"{person}-{thing}", "question": f"who built the {thing} ?", "answers": answers}
            paragraphs.append({"context": f"{person} built the {thing} . {ending} {person} .", "qas": [question]})
        articles.append({"title": person, "paragraphs": paragraphs})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"data": articles}))


def write_benchmark():
    domains = {"indomain": ["squad", "newsqa", "nat_questions"], "oodomain": ["duorc", "race", "relation_extraction"]}
    paths = [f"{domain}_{split}/{name}" for domain in domains for split in ("train", "val") for name in domains[domain]]
    for number, path in enumerate(paths, 1):
        write_data(f"datasets/{path}", "we " * number + "know")


def write_inputs():
    write_data("data.json", "we know it was")
    write_data("mixed.json", "it was", unanswerable=["clock"])
    Path("small.toml").write_text(STUDY)
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] built the we know it was who . ?".split()  # noqa: SIM905
    words += [word.lower() for word in PEOPLE + THINGS]
    tokenizer = transformers.DistilBertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained("toy")
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 64}
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    transformers.DistilBertForMaskedLM(config).save_pretrained("toy")
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "initializer_factor": 8.0}
    config = transformers.T5Config(vocab_size=len(words), decoder_start_token_id=0, eos_token_id=3, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained("generator")
    tokenizer.save_pretrained("generator")


def make_runs(lab):
    for command in FINISHED:
        rqa(f"run {command}")
    rqa("probe 1 --probe typo")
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


def make_every_recipe(lab):
    make_runs(lab)
    keys = {command: sorted(interface.key_paths(rqa(command))) for command in interface.JSON_COMMANDS}
    described = {name: getattr(interface, name)() for name in ("flags", "defaults", "signatures")}
    Path("interface.json").write_text(json.dumps(described | {"keys": keys}))


def main(archive, paper):
    root = Path(tempfile.mkdtemp()).resolve()
    os.chdir(root)
    os.environ["OMP_NUM_THREADS"] = "1"
    lab = Lab(root)
    write_inputs()
    if paper:
        write_benchmark()
        rqa(interface.PAPER)
        inputs = ["toy", "datasets"]
    else:
        make_every_recipe(lab)
        inputs = ["toy", "generator", "data.json", "mixed.json", "small.toml", "interface.json"]
    dispatcher = dispatcher_lease(lab.workspace)
    assert dispatcher.acquire(wait_seconds=30)
    if not paper:
        rqa(f"run {QUEUED} --detach")
    forget_machine(root)
    lab.workspace.database.unlink()
    listed = [{key: value for key, value in run.items() if key != "folder"} for run in rqa("ls")]
    Path("ls.json").write_text(json.dumps(listed))
    with tarfile.open(archive, "w:xz" if archive.suffix == ".xz" else "w:gz") as tar:
        for name in ("results.db", "runs", "ls.json", ".rqa/last-id", ".rqa/studies", *inputs):
            tar.add(name, filter=anonymous)
    dispatcher.release()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), paper="--paper" in sys.argv)
