"""HTML pages. Each is whole in itself, and its policy lets only our own script and style run."""

import base64
import hashlib
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2

from dialogx.core.errors import DialogxError
from dialogx.core.escapes import harmless
from dialogx.core.settings import PARTS
from dialogx.db.audit import Audit, Record
from dialogx.report.changes import described

_ASSETS = Path(__file__).parent / "assets"
_DETAILED = 10  # candidates shown by part, besides the selected ones
_EXCERPT_CHARS = 200

_STYLE, _SCRIPT = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "conversation.js"))
_HASHES = [
    base64.b64encode(hashlib.sha256(t.encode()).digest()).decode() for t in (_STYLE, _SCRIPT)
]
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_HASHES[0]}'; script-src 'sha256-{_HASHES[1]}'; "
    "img-src data:; form-action 'self'; base-uri 'none'"
)

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals |= {
    "style": _STYLE,
    "script": _SCRIPT,
    "policy": _POLICY,
    "described": described,
}
_templates.filters |= {"shown": harmless, "utc": lambda time: f"{time:%Y-%m-%d %H:%M:%S}"}
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}


def render(page: str, **values: Any) -> str:
    return _templates.get_template(f"{page}.html").render(values)


def conversation_page(audit: Audit, name: str, first: int = 1, size: int | None = None) -> str:
    """The whole conversation as a report or, given `size`, one served page of it."""
    total = audit.find(name).turns
    last = min(first + size - 1, total) if size else total
    turns = list(audit.transcript(name, first, last))
    others: dict[int, str] = {}  # the turns that these replies scored
    logs = audit.logs([turn["reply"] for turn in turns if turn["reply"]])
    data = {"parts": PARTS, "replies": [_compact(log, others) for log in logs], "turns": others}
    made = datetime.now(timezone.utc)
    window = {"first": first, "last": last, "total": total, "size": size, "served": bool(size)}
    return render("conversation", name=name, turns=turns, data=data, made=made, **window)


def save_page(page: str, path: Path) -> None:
    """Readable by its owner only, like the database. It replaces nothing but another page."""
    try:
        if path.is_file() and path.stat().st_size and not _is_page(path):
            raise DialogxError(f"{path} exists and is not a report. Name another file with --out.")
        path.touch(mode=0o600)
        path.write_bytes(page.encode())
    except OSError as error:
        raise DialogxError(f"Cannot write {path}: {error.strerror}. Change --out.") from error


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return " · dialogx</title>".encode() in file.read(8192)


def _compact(log: Record, texts: dict[int, str]) -> Record:
    """A score is [position, score]; a detailed one goes on with [selected, why, parts]."""
    scores = []
    for rank, each in enumerate(log["candidates"]):
        if each["position"] not in texts:
            said = f"{each['name'] or each['role']}: {each['text'][:_EXCERPT_CHARS]}"
            texts[each["position"]] = harmless(said) + "…" * (len(each["text"]) > _EXCERPT_CHARS)
        scores.append([each["position"], round(each["score"], 2)])
        if rank < _DETAILED or each["selected"]:
            scores[-1] += [
                each["selected"],
                each["why"],
                [round(p, 2) for p in each["parts"].values()],
            ]
    return {
        "id": log["id"],
        "position": log["position"],
        "asked": log["message_position"],
        "message": harmless((log["message"] or "(erased)")[:_EXCERPT_CHARS]),
        "text": harmless(log["text"][:_EXCERPT_CHARS]),
        "about": f"model {log['model']} · {sum(log['timings_ms'].values()):.0f} ms · "
        f"ending: {log['ending']} · {len(scores)} candidates logged",
        "prompt": log["prompt"] and harmless(log["prompt"]),
        "scores": scores,
    }
