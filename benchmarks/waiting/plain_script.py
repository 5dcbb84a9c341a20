"""A comparison of two learning rates as one would write it without rqa: one process, with transformers' Trainer.

It scores the base model once, trains and saves a model for each rate and seed, scores each, and prints a table.
It uses dynamic padding, fused AdamW and evaluation batches sorted by length. The data is in SQuAD's JSON.
"""

import argparse
import json
import re
import string
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from transformers import (
    AutoModelForQuestionAnswering,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

MAX_LENGTH = 384
MAX_ANSWER_TOKENS = 30
BATCH_SIZE = 16


def read_questions(path: Path, tokenizer: Any) -> list[dict[str, Any]]:
    """Each question with its passage, its gold answers and its tokens. Every passage must fit in one window."""
    questions = []
    for article in json.loads(path.read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                tokens = tokenizer(question["question"].strip(), paragraph["context"], return_offsets_mapping=True)
                if len(tokens["input_ids"]) > MAX_LENGTH:
                    raise ValueError(f"A passage in {path} needs several windows.")
                questions.append({"passage": paragraph["context"], "answers": question["answers"], "tokens": tokens})
    return questions


def training_row(question: dict[str, Any]) -> dict[str, Any]:
    tokens = question["tokens"]
    answer = question["answers"][0]
    first_character = answer["answer_start"]
    last_character = first_character + len(answer["text"].rstrip()) - 1
    return {
        "input_ids": tokens["input_ids"],
        "start_positions": tokens.char_to_token(first_character, sequence_index=1) or 0,
        "end_positions": tokens.char_to_token(last_character, sequence_index=1) or 0,
    }


def words(text: str) -> list[str]:
    """A text's words, as SQuAD's F1 compares them."""
    text = "".join(character for character in text.lower() if character not in string.punctuation)
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def f1_score(predicted: str, gold: str) -> float:
    shared = (Counter(words(predicted)) & Counter(words(gold))).total()
    return 200 * shared / max(len(words(predicted)) + len(words(gold)), 1)


def best_answer(question: dict[str, Any], start_logits: Any, end_logits: Any) -> str:
    """The passage's span with the highest start logit + end logit."""
    tokens = question["tokens"]
    places = [place for place, sequence in enumerate(tokens.sequence_ids()) if sequence == 1]
    scores = torch.tensor(start_logits[places])[:, None] + torch.tensor(end_logits[places])
    is_allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(MAX_ANSWER_TOKENS - 1)
    first, last = divmod(int(scores.masked_fill(~is_allowed, -torch.inf).argmax()), len(places))
    offsets = tokens["offset_mapping"]
    return question["passage"][offsets[places[first]][0] : offsets[places[last]][1]]


def score(trainer: Trainer, questions: list[dict[str, Any]]) -> float:
    questions = sorted(questions, key=lambda question: len(question["tokens"]["input_ids"]))
    rows = [{"input_ids": question["tokens"]["input_ids"]} for question in questions]
    all_start_logits, all_end_logits = trainer.predict(rows).predictions
    scores = []
    for question, start_logits, end_logits in zip(questions, all_start_logits, all_end_logits, strict=True):
        predicted = best_answer(question, start_logits, end_logits)
        scores.append(max(f1_score(predicted, answer["text"]) for answer in question["answers"]))
    return fmean(scores)


def make_trainer(options: argparse.Namespace, tokenizer: Any, lr: float, seed: int) -> Trainer:
    arguments = TrainingArguments(
        str(options.output / f"lr{lr}-seed{seed}"),
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=BATCH_SIZE,
        num_train_epochs=options.epochs,
        learning_rate=lr,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        optim="adamw_torch_fused",
        seed=seed,
        bf16=options.precision == "bf16",
        fp16=options.precision == "fp16",
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model = AutoModelForQuestionAnswering.from_pretrained(options.model)
    return Trainer(model, arguments, DataCollatorWithPadding(tokenizer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "train", "val", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--precision", required=True)
    parser.add_argument("--lr", required=True, help="rates, with commas between them")
    parser.add_argument("--seed", required=True, help="seeds, with commas between them")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    train_rows = [training_row(question) for question in read_questions(options.train, tokenizer)]
    val = read_questions(options.val, tokenizer)
    table = [f"base model: F1 {score(make_trainer(options, tokenizer, lr=0, seed=0), val):.2f}"]
    for lr in map(float, options.lr.split(",")):
        scores = []
        for seed in map(int, options.seed.split(",")):
            trainer = make_trainer(options, tokenizer, lr, seed)
            trainer.train_dataset = train_rows
            trainer.train()
            trainer.save_model()
            scores.append(score(trainer, val))
            del trainer  # Or two models would be in memory at once.
        table.append(f"lr {lr}: F1 {fmean(scores):.2f}, sd {stdev(scores):.2f}")
    print("; ".join(table))


if __name__ == "__main__":
    main()
