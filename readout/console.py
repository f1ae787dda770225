"""Text for a pipe whose encoding lacks some signs. A question mark in place of a minus would change the number."""

import codecs

IN_ASCII = "readout-ascii"
"""The name of an error handler, for `str.encode` and for streams."""
SIGNS = str.maketrans(
    {"−": "-", "→": "->", "≥": ">=", "≤": "<=", "×": "x", "…": "...", "—": "--"} | dict.fromkeys("“”", '"')
)


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(SIGNS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(IN_ASCII, _in_ascii)
