"""Reads the slots to track: from a schema of dialogx's, a Rasa domain, or SGD's schema.json."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.settings import check_names
from dialogx.core.slots import TYPES, Slot, as_text
from dialogx.core.spelling import folded
from dialogx.core.turns import MAX_NAME_CHARS, check_text
from dialogx.corpora.files import files_in

MAX_SLOTS, MAX_CHOICES = 1_000, 20_000
_EXAMPLE = 'Write it like "slots: {day: {type: text, description: the day of the trip}}".'
_KEYS = ("type", "description", "values", "group")
_RASA_KEYS = ("mappings", "influence_conversation", "initial_value", "min_value", "max_value")
_RASA_TYPES = {"any": "text", "list": "text"}


def read_schema(paths: Iterable[str | Path]) -> list[Slot]:
    """A slot may stand in several files, as SGD's do, if it is the same in each."""
    slots: dict[str, Slot] = {}
    for path in paths:
        own: set[str] = set()
        for slot in _in_documents(str(path), list(_documents(Path(path)))):
            key = folded(slot.name)
            if slots.setdefault(key, slot) != slot or key in own:
                raise DialogxError(
                    f"{path}: The slot {slots[key].name!r} is defined twice. Remove or rename one; "
                    "letter case, spaces and punctuation do not tell names apart."
                )
            own.add(key)
    if len(slots) > MAX_SLOTS or sum(len(slot.choices) for slot in slots.values()) > MAX_CHOICES:
        raise DialogxError(
            f"A schema may have {MAX_SLOTS:,} slots and {MAX_CHOICES:,} values. List fewer."
        )
    return list(slots.values())


def _documents(path: Path) -> Iterator[Any]:
    """A folder is a Rasa domain in several files."""
    for each in sorted(path.rglob("*.y*ml")) if path.is_dir() else [path]:
        for file in files_in(each):
            with file.text() as stream:
                text = stream.read()
            try:
                if file.path.suffix.lower() == ".json":
                    yield json.loads(text, object_pairs_hook=_once_each)
                else:
                    yield yaml.load(text, _Strings)
            except (yaml.YAMLError, ValueError, RecursionError) as error:
                problem = getattr(error, "problem", None) or first_line(error)
                line = getattr(getattr(error, "problem_mark", None), "line", None)
                place = file.name if line is None else f"{file.name}, line {line + 1}"
                raise DialogxError(
                    f"{place}: Not a valid schema: {problem}. Correct it."
                ) from error


class _Strings(yaml.BaseLoader):
    """To YAML's other loaders, `no` is a truth value and 17:00 is 1020."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _once_each(self.construct_pairs(node, deep))


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} is defined twice")
    return dict(pairs)


def _in_documents(name: str, documents: list[Any]) -> list[Slot]:
    try:
        if len(documents) == 1 and isinstance(documents[0], list):
            slots = [slot for service in documents[0] for slot in _of_service(service)]
        else:
            slots = list(_of_domain([each for each in documents if isinstance(each, Mapping)]))
    except DialogxError as error:
        raise DialogxError(f"{name}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise DialogxError(
            f"{name}: The schema has another shape ({first_line(error)}). {_EXAMPLE}"
        ) from error
    if not slots:
        raise DialogxError(f"{name} names no slots. {_EXAMPLE}")
    return slots


def _of_service(service: Any) -> Iterator[Slot]:
    group = service["service_name"]
    for slot in service["slots"]:
        closed = slot["is_categorical"]
        values = slot.get("possible_values", []) if closed else []
        kind = "bool" if sorted(values) == ["False", "True"] else TYPES[bool(closed)]
        spec = {"type": kind, "description": slot["description"], "values": values, "group": group}
        yield _slot(f"{group}-{slot['name'].removeprefix(f'{group}-')}", spec)


def _of_domain(parts: list[Mapping[str, Any]]) -> Iterator[Slot]:
    """Rasa has no descriptions. The question that asks for a slot serves as one."""

    def section(key: str) -> list[tuple[str, Any]]:
        return [pair for part in parts for pair in (part.get(key) or {}).items()]

    responses = dict(section("responses"))
    forms = {
        slot: form
        for form, spec in reversed(section("forms"))
        for slot in (spec or {}).get("required_slots") or []
    }
    for name, spec in section("slots"):
        if name in ("requested_slot", "session_started_metadata"):
            continue
        form = forms.get(name, "")
        asking = responses.get(f"utter_ask_{form}_{name}") or responses.get(f"utter_ask_{name}")
        prefix = str(name).partition("-")[0] if "-" in str(name) else ""
        usual = {"description": (asking or [{}])[0].get("text"), "group": form or prefix}
        yield _slot(
            name, usual | ({"description": spec} if spec and isinstance(spec, str) else spec or {})
        )


def _slot(name: Any, spec: Mapping[str, Any]) -> Slot:
    if not folded(check_text(name, "name of a slot", MAX_NAME_CHARS)):
        raise DialogxError(f"The slot {name!r} has no letter in its name. Rename it.")
    try:
        check_names(list(spec), _KEYS + _RASA_KEYS if "mappings" in spec else _KEYS, "key")
        listed = spec.get("values") or []
        kind = str(spec.get("type") or TYPES[bool(listed)]).lower()
        kind = "text" if "mappings" in spec and "." in kind else _RASA_TYPES.get(kind, kind)
        check_names([kind], TYPES, "type")
        flat = isinstance(listed, list) and not any(isinstance(v, list | dict) for v in listed)
        if not flat or (kind == "categorical" and not listed):
            raise DialogxError('List its values, like "values: [small, large]".')
    except DialogxError as error:
        raise DialogxError(f"The slot {name!r}: {error}") from error
    values = {folded(as_text(value)): as_text(value) for value in listed if value is not None}
    kept = tuple(values.values()) if kind in TYPES[:2] else ()
    return Slot(name, kind, str(spec.get("description") or ""), kept, str(spec.get("group") or ""))
