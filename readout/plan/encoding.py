"""Character encodings of plans and data files."""

import re
from math import inf

from readout.errors import ReadoutError

# Of these encodings only UTF-16 has zero bytes in text, and nearly any bytes would pass for it.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be"]


def encoding_of(sample: bytes, origin: str, fault: type[ReadoutError], remedy: str) -> str:
    """The codec for text that begins with `sample`: UTF-8, UTF-16 or Windows-1252."""
    if _is_mostly_utf8(sample):
        return "utf_8_sig"
    from charset_normalizer import from_bytes

    # The library scores symbols such as £ as noise, so its scores may neither refuse a file nor overrule valid UTF-8.
    candidates = from_bytes(sample, cp_isolation=_WIDE if b"\0" in sample else _NARROW, threshold=inf)
    if any("utf_8" in it.could_be_from_charset for it in candidates):
        return "utf_8_sig"
    best = candidates.best()
    if best is None or re.search(r"[\0-\x08\ue000-\uf8ff]", str(best)[:4096]) or not re.search(r"[\r\n]", str(best)):
        expected = "text in UTF-8, UTF-16 or Windows-1252"
        raise fault.at(origin, expected=expected, found="binary data or another encoding", remedy=remedy)
    return best.encoding


def _is_mostly_utf8(sample: bytes) -> bool:
    """Windows-1252 accepts nearly any bytes, and would turn each sound "é" of a damaged file into "Ã©"."""
    text = sample.decode(errors="replace")
    damaged = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", errors="ignore")) - damaged
    return b"\0" not in sample and 10 * sound >= damaged


def refuse_stray_bytes(text: str, encoding: str, origin: str, fault: type[ReadoutError], first_line: int = 1) -> None:
    """Name the first zero byte in `text`, or the first byte that "surrogateescape" left undecoded."""
    if ("\0" in text or not text.isascii()) and (stray := re.search("[\0\udc80-\udcff]", text)):
        raise fault.at(
            f"{origin}, line {first_line + line_ends(text[: stray.start()]):,}",
            expected=f"{'UTF-8' if encoding == 'utf_8_sig' else 'text'}, as elsewhere in the file",
            found="a byte that is not",
            remedy="Mend that line, or save the whole file again in one encoding.",
        )


def line_ends(text: str) -> int:
    """The number of line ends in `text`, whether LF, CRLF or CR."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
