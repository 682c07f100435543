"""Ferry's token ids are those of Hugging Face's tokenizers.

FERRY_TEXTS may name a folder, such as one with SST-2 and Multi30k, whose lines are compared too.
"""

import json
import os
import random
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest

hub = pytest.importorskip("huggingface_hub")
transformers = pytest.importorskip("transformers")

ROOT = Path(__file__).resolve().parents[2]
HARD = [
    "",
    "这部电影非常好看，我很喜欢！日本語のテキスト、カタカナ。한국어 문장",
    "Café déjà vu: naïve Ångström, ÉLÈVE, Straße, İstanbul, ΟΔΥΣΣΕΥΣ, ǅ, ﬁn",
    "Cafe\u0301 and a\u0323\u0308 and a\u0308\u0323, Tiếng Việt, हिन्दी, ไทย, العربية",
    "great 👍🏽 film 👨‍👩‍👧 ❤️ 🇫🇷!",
    "tab\there\r\nnew\u00a0line\u3000wide\u200bzero\u00adsoft\ufffd\x07\x85\u2028end",
    "[CLS] a[MASK]b [mask] [SEP][PAD] ##ing [unused1]",
    "x" * 100 + " " + "y" * 101,
    "don't $5.00 <b>a+b=c</b> `~^|` «so» — “it” …",
]


@pytest.fixture(scope="module", params=["uncased", "cased"])
def folder(request):
    source = f"google-bert/bert-base-{request.param}"
    try:
        names = ["config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"]
        return Path([hub.hf_hub_download(source, name) for name in names][0]).parent
    except Exception as failure:  # The client has a class for each way to be offline.
        pytest.skip(f"cannot download {source}: {failure}")


def encode(folder, texts, max_tokens=100_000):
    command = [Path(os.environ["FERRY_BIN"]) / "token_ids", folder, str(max_tokens)]
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    printed = subprocess.check_output(command, input=lines, text=True)
    return [list(map(int, line.split())) for line in printed.splitlines()]


def differing(folder, texts):
    expected = transformers.AutoTokenizer.from_pretrained(folder)(texts).input_ids
    rows = zip(texts, encode(folder, texts), expected, strict=True)
    return [text for text, ours, theirs in rows if ours[1:] != theirs]


def test_prose_chinese_accents_and_emoji(folder):
    files = [*ROOT.glob("docs/*.md")]
    if "FERRY_TEXTS" in os.environ:
        files += Path(os.environ["FERRY_TEXTS"]).rglob("*.*")
    texts = HARD + [line for file in files for line in file.read_text("utf-8").split("\n")]
    print(len(texts), "texts")
    assert differing(folder, texts) == []


def test_every_character_of_an_old_unicode(folder):
    """The two libraries' tables are of different years, and may differ on newer characters."""
    old = unicodedata.ucd_3_2_0
    letters = [
        letter
        for letter in map(chr, range(1, 0x30000))
        if old.category(letter) not in ("Cn", "Cs")
        and old.category(letter) == unicodedata.category(letter)
    ]
    assert differing(folder, [f"a{letter}b {letter}" for letter in letters]) == []


@pytest.mark.parametrize("max_tokens", [8, 9, 32])
def test_pairs_and_cuts(folder, max_tokens):
    chance = random.Random(0)
    words = (ROOT / "README.md").read_text("utf-8").split()
    texts = [" ".join(chance.choices(words, k=chance.randint(1, 20))) for _ in range(600)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for columns in ([texts], [texts[:300], texts[300:]]):
        expected = tokenizer(*columns, truncation=True, max_length=max_tokens)
        assert encode(folder, map("\0".join, zip(*columns, strict=True)), max_tokens) == [
            [types.count(0), *ids]
            for types, ids in zip(expected.token_type_ids, expected.input_ids, strict=True)
        ]


def test_a_folder_with_only_vocab_txt(folder, tmp_path):
    for name in ("config.json", "tokenizer_config.json"):
        shutil.copy(folder / name, tmp_path)
    (tmp_path / "vocab.txt").write_bytes(
        (folder / "vocab.txt").read_bytes().replace(b"\n", b"\r\n")
    )
    assert encode(tmp_path, HARD) == encode(folder, HARD)
