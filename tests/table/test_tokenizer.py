import hashlib
import unicodedata

import pytest

from sapwood.table.tokenizer import TOKENIZERS, count_words, readable

OLD, NEW = TOKENIZERS["unaccented"], TOKENIZERS["accented"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't buy: 2BR_flat!", ["don", "t", "buy", "2br", "flat", "!"]),
        ("Crème BRÛLÉE, İyi Việt", ["creme", "brulee", "iyi", "viet"]),
        ("ΚΑΛΌΣ καλός Ёлка", ["καλοσ", "καλοσ", "елка"]),
        ("很好，iPhone好用👍", ["很", "好", "iphone", "好", "用", "👍"]),  # noqa: RUF001
        ("ดีมาก", list("ดีมาก")),
        ("बहुत अच्छा। جيد، جدا", ["बहुत", "अच्छा", "جيد", "جدا"]),
        ("a\0b\ud800c", ["a", "b", "c"]),
    ],
)
def test_the_first_tokenizer_drops_case_and_accents_in_any_script(text, tokens):
    assert OLD.tokens(text) == OLD.tokens(unicodedata.normalize("NFD", text)) == tokens


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't buy: 2BR_flat!", "don t buy : 2br flat !"),
        ("SCHÖN schon İyi Việt Ｏｋ！", "schön schon iyi việt ok !"),  # noqa: RUF001
        ("ΚΑΛΌΣ καλός Йод", "καλόσ καλόσ йод"),
        ("좋아ㅋㅋ。が", "좋 아 ㅋ ㅋ が"),
        ("❤\ufe0f🇩🇪 Sil\xadbe", "❤ 🇩 🇪 silbe"),
        ("שָׁלוֹם बहुत।", "שָׁלוֹם बहुत"),
        ("a\0b\ud800c “d”…", "a b c d"),
    ],
)
def test_tokens_lose_only_case_however_their_accents_are_stored(text, tokens):
    assert NEW.tokens(text) == NEW.tokens(unicodedata.normalize("NFD", text)) == tokens.split()


def test_texts_that_a_reader_tells_apart_have_other_terms():
    texts = [
        "ma",
        "má",
        "mà",
        "mả",
        "mã",
        "mạ",
        "C",
        "C+",
        "C++",
        "C#",
        "A",
        "A-",
        ":)",
        ":(",
        ";)",
        ":-)",
        ":D",
        "<3",
        "^^",
        "ㅋㅋ",
        "ㅠㅠ",
        "¥5",
        "₹5",
        "↑",
        "↓",
        "🆗",
    ]
    texts += [symbol * count for symbol in "⭐*$" for count in range(1, 6)]
    terms = {frozenset(NEW.terms(f"it is {text} now")[0]) for text in ["", *texts]}
    assert len(terms) == 1 + len(texts) and all(map(NEW.is_term, frozenset.union(*terms)))


def test_every_letter_and_currency_of_unicode_3_is_read():
    kinds = {chr(code): unicodedata.ucd_3_2_0.category(chr(code)) for code in range(0x10000)}
    unread = {
        char for char, kind in kinds.items() if kind in ("Lu", "Ll", "Lo", "Sc") and not NEW.tokens(char)
    }
    assert unread == set()
    assert not any(map(NEW.is_term, "'\",\\"))


def test_terms_are_tokens_and_their_pairs():
    assert list(map(readable, NEW.terms("not 很好")[0])) == ["not", "很", "好", "not 很", "很好"]
    assert list(map(readable, NEW.terms(":-)")[0])) == [":", "-", ")", ":-", "-)", ":-)"]


def test_codes_are_not_prose():
    assert max(map(count_words, ["ab-cd-ef-01", "me@example.org", "12 34 56"])) <= 1
    assert min(map(count_words, ["fits very well", "这件衣服很好看"])) >= 3


def test_the_rules_that_saved_models_rely_on_never_change():
    rules = ascii((OLD.token_pattern, sorted(OLD.folding().items())))
    assert hashlib.sha256(rules.encode()).hexdigest()[:12] == "65a5debfd334"
    rules = ascii((NEW.token_pattern, NEW.run_pattern, sorted(NEW.folding().items())))
    assert hashlib.sha256(rules.encode()).hexdigest()[:12] == "3f02d52591d4"
