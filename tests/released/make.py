"""Make one of a release's archives, with that release's own code:

    git worktree add /tmp/release COMMIT
    PYTHONPATH=/tmp/release python tests/released/make.py recipes tests/released/COMMIT.tar.gz

The first argument says what the workspace in the archive holds:

    recipes  Finished, stopped and queued runs of every recipe, a small study, and `interface.json`.
    paper    The study `paper`, scaled down, on invented data. It needs WordNet.
    files    The study `files.toml`, on data files that are easy to misread.

This script suits the latest release. Git has the versions that made the earlier archives.
"""

import json
import os
import shutil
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
# The arguments of `rqa run`. Runs get their ids in this order, from 1.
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
# These are long enough to be cancelled part way.
STOPPED = [
    f"finetune --from 1 {SETTINGS} --epochs 40 --eval-every 1000",
    f"reptile --from 1 {SETTINGS} --epochs 40 --set inner_steps=2 --set inner_optimizer=adam",
    f"mlm --from 1 {TRAINING} --epochs 120 --set val=",
]
QUEUED = f"combine --from 5 --val data.json {WINDOWS}"
SMALL_STUDY = """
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
CASES = Path(__file__).resolve().parents[1] / "cases"
VAL_CASES = [
    "dot_gold.json",
    "pandas_index.csv",
    "spacing.csv",
    "accents.jsonl",
    "byte_offsets.jsonl",
    "formatted.xlsx",
]
TRAIN_CASES = ["long_answer.json", "ja.json"]
FILES_STUDY = f"""
keep_weights = "all"

[defaults]
val = "data.json"
max_length = 64
overlap = 8

[stages.scored]
recipe = "eval"
model = "toy"
val = {json.dumps([[name] for name in VAL_CASES])}

[stages.child]
recipe = "eval"
from = "scored"

[stages.trained]
recipe = "finetune"
model = "toy"
train = {json.dumps([[name, "data.json"] for name in TRAIN_CASES])}
augment = ["none", "rd"]
max_steps = 1

[stages.probed]
recipe = "eval"
model = "toy"
probe = "typo"

[stages.limited]
recipe = "eval"
model = "toy"
limit = 5
"""


def rqa(command):
    """Run a command in a process of its own, and return its JSON."""
    program = [sys.executable, "-c", "from rqa_console.cli.main import main; main()"]
    return json.loads(subprocess.check_output([*program, *command.split(), "--json"]))


def write_data(path, ending, unanswerable=()):
    """Write a SQuAD file with a document for each person, and a passage and a question for each thing.

    `ending` keeps the file's passages apart from other files'. The things in `unanswerable` have no answer.
    """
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
    """Write invented data under the names of the benchmark's files."""
    domains = {"indomain": ["squad", "newsqa", "nat_questions"], "oodomain": ["duorc", "race", "relation_extraction"]}
    paths = []
    for domain, names in domains.items():
        for split in ("train", "val"):
            paths += [f"datasets/{domain}_{split}/{name}" for name in names]
    for number, path in enumerate(paths, 1):
        write_data(path, ending="we " * number + "know")


def write_models():
    """Write a tiny encoder to `toy`, and a tiny question generator to `generator`. Both have random weights."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "built", "the", "we", "know", "it", "was", "who", ".", "?"]
    words += [word.lower() for word in PEOPLE + THINGS]
    tokenizer = transformers.DistilBertTokenizer(vocab={word: index for index, word in enumerate(words)})
    torch.manual_seed(0)

    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 64}
    config = transformers.DistilBertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    transformers.DistilBertForMaskedLM(config).save_pretrained("toy")
    tokenizer.save_pretrained("toy")

    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "initializer_factor": 8.0}
    config = transformers.T5Config(vocab_size=len(words), decoder_start_token_id=0, eos_token_id=3, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained("generator")
    tokenizer.save_pretrained("generator")


def run_and_cancel(lab, arguments):
    """Start a run, and cancel it once it has taken a step."""
    run_id = rqa(f"run {arguments} --detach")["id"]
    while not lab.run(run_id).step:
        time.sleep(0.02)
    lab.cancel(run_id)
    (run,) = lab.wait(run_id)
    assert run.status == "cancelled"


def write_interface():
    keys = {command: sorted(interface.key_paths(rqa(command))) for command in interface.JSON_COMMANDS}
    promised = {
        "flags": interface.flags(),
        "defaults": interface.defaults(),
        "signatures": interface.signatures(),
        "keys": keys,
    }
    Path("interface.json").write_text(json.dumps(promised))


# Each of these three fills the workspace, and returns the inputs that the archive must hold beside the runs.


def make_recipes(lab):
    write_data("mixed.json", "it was", unanswerable=["clock"])
    Path("small.toml").write_text(SMALL_STUDY)
    for arguments in FINISHED:
        rqa(f"run {arguments}")
    rqa("probe 1 --probe typo")
    rqa("study run small.toml")
    for arguments in STOPPED:
        run_and_cancel(lab, arguments)
    write_interface()
    return ["toy", "generator", "data.json", "mixed.json", "small.toml", "interface.json"]


def make_paper(lab):
    write_benchmark()
    rqa(interface.PAPER)
    return ["toy", "datasets"]


def make_files(lab):
    for name in VAL_CASES + TRAIN_CASES:
        shutil.copy(CASES / name, name)
    Path("files.toml").write_text(FILES_STUDY)
    rqa("study run files.toml")
    return ["toy", "data.json", "files.toml", *VAL_CASES, *TRAIN_CASES]


MAKERS = {"recipes": make_recipes, "paper": make_paper, "files": make_files}


def remove_machine_details(lab):
    """Replace this machine's paths and host name in the workspace's text files."""
    replacements = {
        str(lab.workspace.root): "/workspace",
        sys.executable: "/venv/bin/python",
        socket.gethostname(): "box",
        os.environ["PYTHONPATH"]: "/rqa",
    }
    for path in lab.workspace.root.rglob("*"):
        if path.is_file() and path.suffix in (".json", ".jsonl", ".txt"):
            text = path.read_text()
            for private, public in replacements.items():
                text = text.replace(private, public)
            path.write_text(text)
    lab.workspace.database.unlink()  # It holds offsets into the journals. The next command rebuilds it.


def write_listing():
    """Store what `rqa ls --json` prints, without the runs' absolute paths."""
    runs = rqa("ls")
    for run in runs:
        del run["folder"]
    Path("ls.json").write_text(json.dumps(runs))


def write_archive(archive, inputs):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    compression = archive.suffix.removeprefix(".")
    with tarfile.open(archive, f"w:{compression}") as tar:
        for name in ("results.db", "runs", "ls.json", ".rqa/last-id", ".rqa/studies", *inputs):
            tar.add(name, filter=without_owner)


def main(contents, archive):
    root = Path(tempfile.mkdtemp()).resolve()
    os.chdir(root)
    os.environ["OMP_NUM_THREADS"] = "1"
    lab = Lab(root)
    write_models()
    write_data("data.json", "we know it was")
    inputs = MAKERS[contents](lab)

    # While this lease is held no dispatcher runs, so the files stay as they are and a queued run stays queued.
    lease = dispatcher_lease(lab.workspace)
    assert lease.acquire(wait_seconds=30)
    if contents == "recipes":
        rqa(f"run {QUEUED} --detach")
    remove_machine_details(lab)
    write_listing()
    write_archive(archive, inputs)
    lease.release()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
