"""Stored text, made safe for the programs that would act on parts of it."""

import re

# Control characters but for tab and newline, and those that reverse the direction of a line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")


def harmless(text: str) -> str:
    """For a terminal: each control character becomes its escape, like `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def spreadsheet_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running what looks like a formula."""
    return "'" * bool(_FORMULA.match(text)) + harmless(text)
