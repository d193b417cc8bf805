"""A pretrained model's tokenizer, through the `tokenizers` library before or after its version 1.0."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

_MAX_CHARACTERS_PER_TOKEN = 100

# If the library fails on this too, the fault is the library's and not the model's.
_KNOWN_GOOD = {
    "version": "1.0",
    "added_tokens": [],
    "model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"},
}


class _Compiled(NamedTuple):
    """`encode` adds special tokens at both ends; `n_suffix` of them follow the text."""

    encode: Callable[[str], list[int]]
    names: dict[int, str]
    n_special: int
    n_suffix: int


@dataclass(frozen=True, eq=False)
class PretrainedTokenizer:
    """`definition` is the text of a `tokenizer.json`."""

    definition: str

    def __getstate__(self) -> dict[str, str]:
        return {"definition": self.definition}

    @property
    def n_tokens(self) -> int:
        return max(self._compiled.names) + 1

    def encode(self, text: str, max_length: int) -> tuple[list[int], list[str], bool]:
        """Up to `max_length` token ids, special ones included; their names; and whether text was cut."""
        compiled, start = self._compiled, text[: _MAX_CHARACTERS_PER_TOKEN * max_length]
        ids = compiled.encode(start.encode(errors="replace").decode())
        length = max(max_length, compiled.n_special)
        is_truncated = len(ids) > length or len(start) < len(text)
        del ids[length - compiled.n_suffix : len(ids) - compiled.n_suffix], ids[max_length:]
        return ids, [compiled.names[token] for token in ids], is_truncated

    @functools.cached_property
    def _compiled(self) -> _Compiled:
        import tokenizers

        try:
            return _compile(self.definition)
        except Exception as error:  # the library raises nothing narrower
            library = f"tokenizers {getattr(tokenizers, '__version__', '')}".strip()
            try:
                _compile(json.dumps(_KNOWN_GOOD))
            except Exception:
                raise ImportError(
                    f"The installed {library} does not work with Sapwood ({error}). "
                    'Run pip install "tokenizers==1.0.*".',
                    name="tokenizers",
                ) from error
            raise ValueError(f"its tokenizer cannot be read by {library} ({error})") from None


def _compile(definition: str) -> _Compiled:
    """A tokenizer that neither pads nor truncates, and reads "[SEP]" in a user's text as plain text."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(definition)
    if hasattr(tokenizer, "compile"):  # from version 1.0
        tokenizer = tokenizer.compile()
        options = {"padding": None, "truncation": None, "encode_special_tokens": True}
    else:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens, options = True, {}

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, **options).ids)

    special, sample = encode(""), encode("a")
    n_prefix = next((at for at, token in enumerate(special) if token != sample[at]), len(special))
    names = {token: name for name, token in tokenizer.get_vocab().items()}
    return _Compiled(encode, names, len(special), len(special) - n_prefix)
