"""Bytes to text, for plans and data files that were not saved as UTF-8."""

import re

from readout.errors import ReadoutError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# The library scores symbols such as £ and curly quotes as noise, and by default refuses a short file full of them.
_ANY_NOISE = 10.0


def decoded(raw: bytes, origin: str, fault: type[ReadoutError], remedy: str) -> str:
    from charset_normalizer import from_bytes

    if b"\0" not in raw:
        _refuse_damaged_utf8(raw.decode(errors="replace"), origin, fault)
    best = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=_ANY_NOISE).best()
    text = "\0" if best is None else str(best)
    # Nearly any bytes decode as UTF-16, but not into lines.
    if re.search(r"[\0-\x08\ue000-\uf8ff]", text[:4096]) or "\0" in text or not re.search(r"[\r\n]", text):
        expected = "text in UTF-8, UTF-16 or Windows-1252"
        raise fault.at(origin, expected=expected, found="binary data or another encoding", remedy=remedy)
    return text


def _refuse_damaged_utf8(text: str, origin: str, fault: type[ReadoutError]) -> None:
    """Windows-1252 accepts nearly any bytes, and would turn each sound "é" of such a file into "Ã©"."""
    damaged = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", errors="ignore")) - damaged
    if damaged and 10 * sound >= damaged:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise fault.at(
            f"{origin}, line {line:,}",
            expected="UTF-8, as elsewhere in the file",
            found="a byte that is not",
            remedy="Mend that line, or save the whole file again in one encoding.",
        )
