"""Real models of each family, small enough to build in a test."""

import string

import torch
import transformers
from tokenizers import pre_tokenizers

from tests.support.data import demo_words

PACKED_FAMILIES = ["bert", "distilbert", "roberta"]
FAMILIES = [*PACKED_FAMILIES, "electra"]


def tokenizer_for(family):
    if family == "roberta":
        merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "a"), ("i", "n"), ("Ġ", "o")]
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        tokens += ["".join(pair) for pair in merges]
        return transformers.RobertaTokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=merges)
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation]
    tokens += [f"##{letter}" for letter in letters] + demo_words() + ["cafe", "york"]
    kind = transformers.DistilBertTokenizer if family == "distilbert" else transformers.BertTokenizer
    return kind(vocab={token: i for i, token in enumerate(dict.fromkeys(tokens))})


def save_model(folder, family, head=True, dtype=torch.float32, dropout=0.1):
    tokenizer = tokenizer_for(family)
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32, "initializer_range": 0.1}
    if family == "distilbert":
        sizes |= {"hidden_dim": 64, "dropout": dropout, "attention_dropout": dropout, "qa_dropout": dropout}
    else:
        sizes |= {"intermediate_size": 64, "hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    if family == "roberta":
        sizes |= {"max_position_embeddings": 514, "type_vocab_size": 1}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    builder = transformers.AutoModelForQuestionAnswering if head else transformers.AutoModel
    builder.from_config(config).to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
