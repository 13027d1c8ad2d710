"""What other scripts write differently, and mean alike."""

import re
import unicodedata

FULL_STOPS = ".\u3002\uff61\u0964\u0965\u06d4\u0589\u1362\u104b\u17d4"
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
"""For a character class: the scripts that put no space between words, from Thai to Chinese."""

_SIGNS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # Full-width forms. NFKC would make 102 of 10 squared.
    **str.maketrans("\u066b\u066c\u066a\u060c\u061b\u061f", ".,%,;?", "\u200b\ufeff\u00ad\u200e\u200f\u061c\u0640"),
}
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")
_HALF_WIDTH = re.compile("[\uff61-\uff9f]+")


def in_usual_characters(text: str) -> str:
    """With ASCII digits and signs, and without the marks that cannot be seen."""
    if text.isascii():
        return text
    text = _HALF_WIDTH.sub(lambda kana: unicodedata.normalize("NFKC", kana[0]), unicodedata.normalize("NFC", text))
    return _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text).translate(_SIGNS)
