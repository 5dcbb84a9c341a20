"""Real models of each family, small enough to build in a test."""

import string

import torch
import transformers
from tokenizers import pre_tokenizers

from tests.support.data import demo_words

PACKED_FAMILIES = ["bert", "distilbert", "roberta", "electra", "xlm-roberta", "camembert", "modernbert"]
FAMILIES = [*PACKED_FAMILIES, "ernie"]
OTHER_FAMILIES = ["albert", "deberta-v2", "mpnet"]
WITH_SEGMENTS = ["bert", "electra", "ernie"]


def tokenizer_for(family):
    """A tokenizer of the family's own kind, with a tiny vocabulary."""
    if family in ("xlm-roberta", "camembert"):
        kind = transformers.XLMRobertaTokenizer if family == "xlm-roberta" else transformers.CamembertTokenizer
        return kind(vocab=_unigram_vocabulary(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]))
    if family == "albert":
        return transformers.AlbertTokenizer(vocab=_unigram_vocabulary(["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]))
    if family == "deberta-v2":
        vocabulary = _unigram_vocabulary(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
        return transformers.DebertaV2Tokenizer(vocab=vocabulary)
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


def _unigram_vocabulary(special_tokens):
    """Tokens and their scores, as a SentencePiece tokenizer takes them."""
    tokens = ["▁", *string.ascii_letters, *string.digits, *string.punctuation, "▁the", "▁a", "▁in"]
    return [(token, 0.0) for token in special_tokens] + [(token, -1.0) for token in tokens]


def save_model(folder, family, head=True, dtype=torch.float32, dropout=0.1, width=32):
    """Save a two-layer model with random weights, and its tokenizer. Without `head` it is a bare encoder."""
    tokenizer = tokenizer_for(family)
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": width, "initializer_range": 0.1}
    if family == "distilbert":
        sizes |= {"hidden_dim": 64, "dropout": dropout, "attention_dropout": dropout, "qa_dropout": dropout}
    elif family == "modernbert":  # Its second layer's attention is local, and reaches less far than a window is long.
        sizes |= {"intermediate_size": 64, "attention_dropout": dropout, "mlp_dropout": dropout, "local_attention": 8}
        sizes |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    else:
        sizes |= {"intermediate_size": 64, "hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    if family in ("roberta", "xlm-roberta", "camembert"):
        sizes |= {"max_position_embeddings": 514, "type_vocab_size": 1}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    builder = transformers.AutoModelForQuestionAnswering if head else transformers.AutoModel
    builder.from_config(config).to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_language_model(folder, family):
    """Save a small masked language model without dropout, and its tokenizer."""
    config = transformers.AutoConfig.from_pretrained(save_model(folder, family, dropout=0))
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return folder


def save_generator(folder):
    """Save a tiny T5, which writes nonsense that differs from prompt to prompt."""
    tokenizer = tokenizer_for("bert")
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2, "initializer_factor": 8.0}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, eos_token_id=3, **sizes)
    torch.manual_seed(0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_chat_model(folder):
    """Save a tiny Llama with a chat template and a context of 256 tokens, which writes nonsense."""
    tokenizer = tokenizer_for("bert")
    tokenizer.chat_template = "{% for message in messages %}{{ message.role }}: {{ message.content }} {% endfor %}"
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=256, eos_token_id=3, initializer_range=1.0, **sizes
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
