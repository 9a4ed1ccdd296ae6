#!/usr/bin/env python3
"""Make the tiny tokenizers in tests/fixtures/text, and record what tokenizers and transformers' Jinja2 give.

usage: make_text_fixtures.py      (needs transformers 5, sentencepiece and protobuf)

The templates are those of templates.txt. Of the chat templates in whole_templates, and the public ones in ../shared if
they are there, only a checksum of each rendering is kept.
"""

import io
import json
import random
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceTrainer, sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures/text"
NOW = 1_750_000_000  # 15:06 UTC on 15 June 2025: what strftime_now() prints

LESSON = [
    "The binder folds the sheets, and then the binder sews them. That's how they'll become a quire.",
    "In 1455 there were 180 copies;   in 2025 there are 49.\n\n\tWe've counted them    all.",
    'café crème, 本の背を綴じる。 {"name": "the", "count": 12}, [true, false]\n',
]
PIECES = [
    *["the", " binder", "The", "'s", "'LL", " ", "  ", "\n", "\r\n", "\t", "1455", "٣", ".", "▁", "本の", "😀", "\0"],
    *["é", "e\u0301", "q\u0307\u0323", "\u1112\u1161\u11ab", "ﬁ", "\u180e", "\x85", "\xa0", "\ufdd0", "unmerged"],
    *["<s>", "</s>", "<s", "<tag>", "<tag>s", "<left>", "<right>", "alone"],
]
ENCODER_PIECES = [
    *[
        "İ",
        "ΟΔΟΣ",
        "É",
        "Ａ",
        "Ａ\u0301",
        "Ａ\u0301\u0301",
        "ｶﾞ",
        "\u200b",
        "\u200d",
        "\ufffd",
        "\ue000",
        "\x07",
        "\u3000",
    ],
    *["$", "—", "¿", "...", "n't", "binder" * 4, "sheets", "\u093e", "\U0002b820", "\U0002b920", "[SEP]", "<unk>"],
]
# SentencePiece's rules in small. Among them are two that start alike, and one that is longer than five bytes.
CHARACTER_RULES = {"Ａ": "A", "Ａ\u0301": "Á", "e\u0301": "é", "ｶ": "カ", "ｶﾞ": "ガ", "ﬁ": "fi", "\x07": ""}
CHARACTER_RULES |= dict.fromkeys("\r\n\t\xa0\u200b\u3000▁", " ")
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
VARIABLES = {
    "word": "Zürich",
    "numbers": [3, 1, 4, 1, 5, 2],
    "user": {"name": "A <b>", "items": [1, 2.5], "admin": False, "note": None},
    "turns": [{"role": "user", "content": "a", "extra": {"n": 1}}, {"role": "assistant", "content": "b"}],
}


def train(pre_tokenizer: Any, alphabet: list[str], **options: Any) -> Tokenizer:
    """A byte fallback gets its 256 tokens, and ignore_merges a word that no merge builds."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=len(alphabet) + 110, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(LESSON, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    extra = ["<unk>", "unmerged"] + [f"<0x{byte:02X}>" for byte in range(256) if options.get("byte_fallback")]
    vocab = {spelling: number for number, spelling in enumerate([*model["vocab"], *extra])}
    tokenizer.model = models.BPE(vocab, [tuple(merge) for merge in model["merges"]], **options)
    return tokenizer


def byte_level(*steps: Any, normalizer: Any = None, ignore_merges: bool = False) -> Tokenizer:
    tokenizer = train(
        pre_tokenizers.Sequence(list(steps)), pre_tokenizers.ByteLevel.alphabet(), ignore_merges=ignore_merges
    )
    tokenizer.normalizer = normalizer
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_piece(normalizer: Any, pre_tokenizer: Any, byte_fallback: bool = True) -> Tokenizer:
    tokenizer = train(pre_tokenizers.Metaspace(), [], unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def make_tokenizers() -> dict[str, Tokenizer]:
    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    split = pre_tokenizers.Split(Regex(WORDS), "isolated")
    only_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spaces = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return {
        "bytes": byte_level(gpt2),
        "digits": byte_level(pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel()),
        "split": byte_level(split, only_bytes, normalizer=normalizers.NFC(), ignore_merges=True),
        "prepend": sentence_piece(spaces, None),
        "metaspace": sentence_piece(None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
        "unknown": sentence_piece(normalizers.NFKC(), pre_tokenizers.Metaspace(), byte_fallback=False),
    }


def word_piece(normalizer: Any, pre_tokenizer: Any) -> Tokenizer:
    """The tokens are those that BPE learns, each as a word's start and as its continuation."""
    learned = train(pre_tokenizers.BertPreTokenizer(), list("$—¿iοδσς\u0307\u093e")).get_vocab()
    spellings = sorted(learned, key=learned.__getitem__)
    spellings = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *spellings, *(f"##{piece}" for piece in spellings)]
    vocab = {spelling: number for number, spelling in enumerate(spellings)}
    tokenizer = Tokenizer(models.WordPiece(vocab, max_input_chars_per_word=20))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(spellings[:5])
    return tokenizer


def train_sentencepiece() -> Any:
    def codes(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    written = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.writelines(f"{codes(old)}\t{codes(new)}\n" for old, new in CHARACTER_RULES.items())
        rules.flush()
        SentencePieceTrainer.train(
            sentence_iterator=iter([*LESSON, "A Á カ ガ fi ..."]),
            model_writer=written,
            normalization_rule_tsv=rules.name,
            vocab_size=120,
            hard_vocab_limit=False,
            character_coverage=1.0,
            num_threads=1,
            minloglevel=2,
        )
    return sentencepiece_model_pb2.ModelProto.FromString(written.getvalue())


def unigram(trained: Any, normalizer: list[Any], pre_tokenizer: list[Any], byte_fallback: bool = False) -> Tokenizer:
    """Scores are rounded, so that paths tie. A byte fallback lacks one byte of 😀, which thus stays unknown."""
    vocab = [(piece.piece, round(piece.score * 2) / 2) for piece in trained.pieces]
    vocab += [(f"<0x{byte:02X}>", 0.0) for byte in range(256) if byte_fallback and byte != 0x98]
    tokenizer = Tokenizer(models.Unigram(vocab, 0, byte_fallback))
    tokenizer.normalizer = normalizers.Sequence(normalizer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(pre_tokenizer)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return tokenizer


def make_encoder_tokenizers() -> dict[str, Tokenizer]:
    trained = train_sentencepiece()
    charsmap = normalizers.Precompiled(trained.normalizer_spec.precompiled_charsmap)
    one_space = normalizers.Replace(Regex(" {2,}"), " ")
    plain = [normalizers.Nmt(), normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    metaspace = pre_tokenizers.Metaspace()
    marks = [pre_tokenizers.CharDelimiterSplit("\n"), pre_tokenizers.Punctuation("merged_with_previous"), metaspace]
    made = {
        "bert": word_piece(normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
        "bert-cased": word_piece(normalizers.BertNormalizer(lowercase=False), pre_tokenizers.BertPreTokenizer()),
        "words": word_piece(normalizers.Sequence(plain), pre_tokenizers.Whitespace()),
        "unigram": unigram(trained, [charsmap], [pre_tokenizers.WhitespaceSplit(), metaspace]),
        "unigram-spaces": unigram(trained, [charsmap, normalizers.Strip(left=False), one_space], [metaspace]),
        "unigram-bytes": unigram(trained, [normalizers.NFKC(), normalizers.Strip()], marks, byte_fallback=True),
    }
    start, end = ("[CLS]", 2), ("[SEP]", 3)
    made["bert"].post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[start, end]
    )
    made["bert-cased"].post_processor = processors.BertProcessing(end, start)
    start, end = ("<s>", 1), ("</s>", 2)
    made["unigram"].post_processor = processors.RobertaProcessing(end, start)
    reversed_pair = processors.TemplateProcessing(
        single="$A:1 </s>:2", pair="$B:1 </s> $A:2 </s>:1", special_tokens=[end]
    )
    made["unigram-spaces"].post_processor = processors.Sequence([processors.ByteLevel(), reversed_pair])
    for tokenizer in made.values():
        add_tokens(tokenizer)
    return made


def record_encoder_tokenizer(name: str, tokenizer: Tokenizer) -> None:
    """inputs.json has texts and pairs, whole and cut."""
    record_texts(name, tokenizer, PIECES + ENCODER_PIECES)
    tokenizer.encode_special_tokens = False
    cases = []
    short, long = "the binder", "The sheets become a quire."
    for texts in [[""], [long], [short, long], [long, short], [long, long], [long, ""], ["the", long]]:
        tokenizer.no_truncation()
        uncut = len(tokenizer.encode(*texts))
        for limit in (4, 9, 12, 100):
            tokenizer.enable_truncation(limit)
            cut = tokenizer.encode(*texts)
            cases.append({"texts": texts, "limit": limit, "uncut": uncut, "tokens": cut.ids, "types": cut.type_ids})
    write_cases(f"{name}/inputs.json", cases)


def record_word_piece_file(name: str, tokenizer: Tokenizer, **config: Any) -> None:
    """A checkpoint with vocab.txt and no tokenizer.json, as transformers reads it."""
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    vocab = tokenizer.get_vocab(with_added_tokens=False)
    (folder / "vocab.txt").write_text("".join(f"{piece}\n" for piece in sorted(vocab, key=vocab.__getitem__)))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer", **config}) + "\n")
    record_cases(name, AutoTokenizer.from_pretrained(folder).backend_tokenizer, PIECES + ENCODER_PIECES)


def add_tokens(tokenizer: Tokenizer) -> None:
    tokenizer.add_special_tokens(["<s>", "</s>", AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tokenizer.add_tokens(["<tag>", AddedToken("<tag>s", normalized=False), AddedToken("alone", single_word=True)])


def record_tokenizer(name: str, tokenizer: Tokenizer) -> None:
    add_tokens(tokenizer)
    ends = [(spelling, tokenizer.token_to_id(spelling)) for spelling in ("<s>", "</s>")]
    frame = processors.TemplateProcessing(single="<s> $A </s>" if name == "digits" else "<s> $A", special_tokens=ends)
    if name != "bytes":
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    record_texts(name, tokenizer, PIECES)


def record_texts(name: str, tokenizer: Tokenizer, pieces: list[str]) -> None:
    (FIXTURES / name).mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(FIXTURES / name / "tokenizer.json"), pretty=False)
    record_cases(name, tokenizer, pieces)


def record_cases(name: str, tokenizer: Tokenizer, pieces: list[str]) -> None:
    draw = random.Random(name)
    cases = []
    for text in ["", *LESSON, *("".join(draw.choices(pieces, k=8)) for _ in range(60))]:
        tokenizer.encode_special_tokens = False
        tokens = tokenizer.encode(text).ids
        tokenizer.encode_special_tokens = True
        as_text = tokenizer.encode(text, add_special_tokens=False).ids
        cases.append({"text": text, "tokens": tokens, "as_text": as_text, "decoded": tokenizer.decode(tokens)})
    write_cases(f"{name}/expected.json", cases)


def write_cases(name: str, cases: list[Json]) -> None:
    lines = (json.dumps(case, separators=(",", ":")) for case in cases)
    (FIXTURES / name).write_text("[\n" + ",\n".join(lines) + "\n]\n")


def render(source: str, variables: Json) -> str | None:
    try:
        template = _compile_jinja_template(source)
        return template.render(**variables, strftime_now=lambda form: time.strftime(form, time.gmtime(NOW)))
    except Exception:  # a template can raise any of Python's errors
        return None


def conversations() -> list[Json]:
    def turn(role: str, content: str, **more: Any) -> Json:
        return {"role": role, "content": content, **more}

    properties = {
        "city": {"type": "string", "description": 'A "place" <é>'},
        "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
        "days": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}}},
        "tags": {"type": "array"},
        "scale": {"oneOf": [{"type": "number", "default": 0.5}, {"type": "boolean", "description": "on"}]},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    tools = [
        {"type": "function", "function": {"name": "weather", "description": "Forecast.", "parameters": parameters}},
        {"type": "function", "function": {"name": "now", "description": "The time.", "parameters": {}}},
    ]
    arguments = {"city": "京都", "days": [{"n": 1}], "scale": True}
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    question = turn("user", " Is it cold?\n")
    result = turn("tool", '{"degrees": 3}', tool_call_id="abcdefghi")
    chats = [
        [question],
        [turn("system", "Be brief. /no_think "), question],
        [question, turn("assistant", "<think>\nHm.\n</think>\n\nYes."), turn("user", "寒い？")],
        [question, turn("assistant", "", tool_calls=[call]), result],
        [question, turn("assistant", "Wait.", tool_calls=[call, call]), result, result, turn("assistant", "It is.")],
    ]
    fixed = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    return [
        {"messages": chat, "tools": offered, "add_generation_prompt": chat[-1]["role"] != "assistant", **fixed}
        for chat in chats
        for offered in (None, tools)
    ]


def record_templates() -> None:
    sources = (FIXTURES / "templates.txt").read_text().split("\n----\n")
    (FIXTURES / "variables.json").write_text(json.dumps(VARIABLES) + "\n")
    write_cases("rendered.json", [{"source": source, "text": render(source, VARIABLES)} for source in sources])
    write_cases("conversations.json", conversations())
    record_checksums(FIXTURES / "whole_templates", "whole_templates/checksums.json")
    record_checksums(ROOT.parent / "shared/corpus/templates", "checksums.json")
    record_checksums(ROOT.parent / "shared/corpus/families/templates", "family_checksums.json")


def record_checksums(folder: Path, name: str) -> None:
    checksums = []
    for path in sorted(folder.glob("*.jinja")):
        texts = [render(path.read_text(), variables) for variables in conversations()]
        checksums.append({"name": path.name, "adler32": [text and zlib.adler32(text.encode()) for text in texts]})
    if checksums:
        write_cases(name, checksums)


if __name__ == "__main__":
    for tokenizer_name, made in make_tokenizers().items():
        record_tokenizer(tokenizer_name, made)
    encoders = make_encoder_tokenizers()
    for tokenizer_name, made in encoders.items():
        record_encoder_tokenizer(f"encoders/{tokenizer_name}", made)
    record_word_piece_file("encoders/vocab-txt", encoders["bert"])
    options = {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False, "sep_token": "</s>"}
    record_word_piece_file("encoders/vocab-txt-options", encoders["bert"], **options)
    record_templates()
