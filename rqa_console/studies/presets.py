"""The paper's settings, as a recipe and typed fields to start a form from."""

_FINETUNE = {"preset": "paper"}
_FROM_SCRATCH = _FINETUNE | {"test": "oodomain_val"}
_BEST_ALPHAS = {
    "synonym replacement": ("sr", "0.05"),
    "random insertion": ("ri", "0.1"),
    "random swap": ("rs", "0.2"),
    "random deletion": ("rd", "0.3"),
}

PRESETS: dict[str, tuple[str, dict[str, str]]] = {
    "Baseline": ("baseline", _FROM_SCRATCH),
    "Fine-tuning": ("finetune", _FINETUNE),
    **{
        f"Fine-tuning with {title}, alpha {alpha}": ("finetune", _FINETUNE | {"augment": operation, "alpha": alpha})
        for title, (operation, alpha) in _BEST_ALPHAS.items()
    },
    "Figure 2: every operation and alpha": (
        "finetune",
        _FINETUNE | {"augment": "sr, ri, rs, rd", "alpha": "0.05, 0.1, 0.2, 0.3, 0.4"},
    ),
    **{
        f"Reptile, {split}, {feeding}" + f", {epochs} epochs" * bool(epochs): (
            "reptile",
            _FROM_SCRATCH | {"split": split, "feeding": feeding, "epochs": epochs},
        )
        for split in ("even", "separated")
        for feeding, epochs in (("repeated", ""), ("different", ""), ("different", "15"))
    },
    "Reptile, by-task, repeated": ("reptile", _FROM_SCRATCH | {"split": "by-task"}),
}

MODELS = {
    "distilbert/distilbert-base-uncased": "the paper's",
    "distilbert/distilbert-base-uncased-distilled-squad": "trained on SQuAD",
    "deepset/roberta-base-squad2": "trained on SQuAD 2",
    "google/bert_uncased_L-2_H-128_A-2": "tiny, for trials",
}
