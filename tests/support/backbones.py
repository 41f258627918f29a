"""Tiny random backbones in the formats of the real ones."""

import json
import unicodedata
from pathlib import Path

import sentencepiece
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertTokenizer,
    DebertaV2Config,
    DebertaV2Model,
    DistilBertConfig,
    DistilBertModel,
    ModernBertConfig,
    ModernBertForMaskedLM,
    PhobertTokenizer,
    PreTrainedTokenizerFast,
    RobertaConfig,
    RobertaModel,
    XLMRobertaConfig,
    XLMRobertaModel,
    XLMRobertaTokenizer,
)

from uncloak.flows.commands.demo import SAMPLE

SIZE = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
    "max_position_embeddings": 260,
}
TEXTS = [
    json.loads(line)["text"]
    for file in ("vi.jsonl", "zh.jsonl", "reclaim.jsonl")
    for line in (SAMPLE / file).open(encoding="utf-8")
]
CHARACTERS = sorted(set("".join(TEXTS) + "".join(TEXTS).lower() + "abcdefghijklmnopqrstuvwxyz_") - {" "})
WORDS = sorted(
    {word for text in TEXTS for word in text.split() if word.isalpha() and unicodedata.name(word[0])[0] == "L"}
)


def bert(folder: Path):
    """As the hfl models ship: WordPiece, a language-model head, and pickled weights."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *(f"##{c}" for c in CHARACTERS), *WORDS]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    model = BertForMaskedLM(BertConfig(vocab_size=len(vocabulary), **SIZE))
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")


def distilbert(folder: Path):
    """With room for 40 tokens only."""
    bert(folder)
    size = BertConfig.from_pretrained(folder).vocab_size
    config = DistilBertConfig(vocab_size=size, dim=48, n_layers=2, n_heads=2, hidden_dim=96, max_position_embeddings=40)
    DistilBertModel(config).save_pretrained(folder)


def xlm_roberta(folder: Path):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *CHARACTERS, *(f"▁{word}" for word in WORDS), "<mask>"]
    XLMRobertaTokenizer([(piece, -1.0) for piece in pieces]).save_pretrained(folder)
    XLMRobertaModel(XLMRobertaConfig(vocab_size=len(pieces), **SIZE)).save_pretrained(folder)


def phobert(folder: Path):
    """A fastBPE tokenizer in Python, which reports no offsets."""
    tokens = [*CHARACTERS, *(f"{character}@@" for character in CHARACTERS), "ng@@", "ngu"]
    (folder / "vocab.txt").write_text("".join(f"{token} 1\n" for token in tokens), "utf-8")
    (folder / "bpe.codes").write_text("n g 2\nng u</w> 1\n", "utf-8")
    tokenizer = PhobertTokenizer(str(folder / "vocab.txt"), str(folder / "bpe.codes"))
    tokenizer.save_pretrained(folder)
    RobertaModel(RobertaConfig(vocab_size=len(tokenizer), **SIZE)).save_pretrained(folder)


def modernbert(folder: Path):
    """Byte-level BPE, which cuts a rare character into several tokens; rotary positions; local attention."""
    specials = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    bpe = ByteLevelBPETokenizer(unicode_normalizer="nfc", trim_offsets=True)
    bpe.train_from_iterator(TEXTS, 1500, show_progress=False, special_tokens=list(specials.values()))
    bpe.save(str(folder / "tokenizer.json"))
    PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), **specials).save_pretrained(folder)
    ids = {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    config = ModernBertConfig(vocab_size=bpe.get_vocab_size(), local_attention=16, **ids, **SIZE)
    ModernBertForMaskedLM(config).save_pretrained(folder)


def deberta(folder: Path):
    """As DeBERTa v3 ships: a SentencePiece model and no tokenizer.json, and relative positions only."""
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    pieces = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    size = {"vocab_size": len(CHARACTERS) + 200, "hard_vocab_limit": False, "character_coverage": 1.0}
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS), model_writer=file, minloglevel=2, num_threads=1, **ids, **pieces, **size
        )
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False, "vocab_type": "spm"}))
    relative = {"relative_attention": True, "position_biased_input": False, "pos_att_type": ["p2c", "c2p"]}
    config = DebertaV2Config(vocab_size=size["vocab_size"] + 1, position_buckets=32, **relative, **SIZE)
    DebertaV2Model(config).save_pretrained(folder)
