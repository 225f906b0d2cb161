"""Edits to a YAML file that leave every other line, comment and line ending as it was."""

import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from dialogx.core.errors import DialogxError, first_line


class YamlFile:
    """A file that does not exist starts as `blank`. Only top-level keys are edited."""

    def __init__(self, path: Path, blank: str = "") -> None:
        self.path = path
        try:
            self.original = path.read_bytes().decode() if path.exists() else ""
        except (OSError, UnicodeDecodeError) as error:
            raise DialogxError(f"{path} cannot be read: {error}. Save it as UTF-8.") from error
        self._newline = "\r\n" if "\r\n" in self.original else "\n"
        self._start = "\ufeff" if self.original.startswith("\ufeff") else ""
        self._text = self.original.removeprefix("\ufeff").replace("\r\n", "\n") or blank
        self.data = self._parse(self._text)
        self._edited = False

    @property
    def text(self) -> str:
        return (
            self._start + self._text.replace("\n", self._newline) if self._edited else self.original
        )

    def add(self, key: str, lines: str) -> None:
        """Put `lines`, items of a list or entries of a mapping, first under `key`."""
        new, old = yaml.safe_load(lines), self.data.get(key)
        if old and type(old) is not type(new):
            raise DialogxError(
                f"{self.path}: `{key}` is not as Rasa expects. Run `rasa data validate`."
            )
        name, value = self._nodes(key)
        if name is None:
            text = (
                self._text.rstrip("\n") + "\n\n" * bool(self._text) + f"{key}:\n{_indent(lines, 2)}"
            )
        else:
            text, column = self._text, value.start_mark.column
            if not old or value.flow_style:  # `key:`, `key: null` or `key: [a, b]`
                colon, column = text.index(":", name.end_mark.index) + 1, 2
                text = text[:colon] + text[max(value.end_mark.index, colon) :]
                lines += yaml.safe_dump(old, sort_keys=False, allow_unicode=True) if old else ""
            head, _, tail = text[name.start_mark.index :].partition("\n")
            text = f"{text[: name.start_mark.index]}{head}\n{_indent(lines, column)}{tail}"
        merged = new if not old else new + old if isinstance(new, list) else new | old
        self._accept(text, key, merged)

    def wrap(self, key: str, lines: str, inner: str) -> None:
        """Make the mapping `lines` the value of `key`, with its old value under `inner`."""
        if not (old := self.data.get(key)):
            self.add(key, lines)
            return
        name, value = self._nodes(key)
        step = 2 if value.flow_style else value.start_mark.column
        colon, end = self._text.index(":", name.end_mark.index) + 1, value.end_mark.index
        moved = re.sub(r"\n(?= +\S)", "\n" + " " * step, self._text[colon:end])
        opening = _indent(f"{lines}{inner}:", step)
        text = f"{self._text[:colon]}\n{opening}{moved}{self._text[end:]}"
        self._accept(text, key, yaml.safe_load(lines) | {inner: old})

    def _nodes(self, key: str) -> tuple[Any, Any]:
        root = yaml.compose(self._text)
        pairs = root.value if isinstance(root, yaml.MappingNode) else []
        return next((pair for pair in pairs if pair[0].value == key), (None, None))

    def _accept(self, text: str, key: str, value: Any) -> None:
        """Only if the new text means exactly the old data with this one change."""
        expected = self.data | {key: value}
        try:
            right = yaml.safe_load(text) == expected
        except yaml.YAMLError:
            right = False
        if not right:
            raise DialogxError(
                f"{self.path}: `{key}` is laid out in a way that cannot be edited safely, so "
                "nothing was changed. Write it as an indented block, or follow docs/rasa.md."
            )
        self._text, self.data, self._edited = text, expected, True

    def _parse(self, text: str) -> dict[str, Any]:
        try:
            data = yaml.safe_load(text) or {}
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or first_line(error)
            where = f", line {mark.line + 1}" if mark else ""
            raise DialogxError(f"{self.path}{where} is not YAML: {cause}. Correct it.") from None
        if not isinstance(data, dict):
            raise DialogxError(f"{self.path} has no `key: value` sections. Name Rasa's own file.")
        return data


def _indent(lines: str, columns: int) -> str:
    return textwrap.indent(lines, " " * columns)
