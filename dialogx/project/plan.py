"""The changes that add dialogx to a Rasa project."""

import difflib
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dialogx.core.errors import DialogxError
from dialogx.core.rasa_names import NLG, POLICY, RESPONSE, TRACKER_STORE
from dialogx.project.yaml_file import YamlFile

_BACKUPS = Path(".before-dialogx")
# Rasa 3.6 uses these only while `policies` is empty, so adding ours must spell them out.
DEFAULT_POLICIES = """\
- name: MemoizationPolicy
- name: RulePolicy
- name: UnexpecTEDIntentPolicy
  max_history: 5
  epochs: 100
- name: TEDPolicy
  max_history: 5
  epochs: 100
  constrain_similarities: true
"""
_RESPONSE = f"""\
{RESPONSE}:  # dialogx writes this response; the text is sent only if it cannot
- text: Sorry, I can't answer that right now.
"""
_STORE = f"""\
type: {TRACKER_STORE}
# db: postgresql://user:password@host/name  # default: DIALOGX_DB, or ./dialogx.db
# fill_slots: [day, people]  # a form does not ask for these if the user has said them
"""


@dataclass
class Plan:
    files: list[YamlFile]  # those that change
    notes: list[str] = field(default_factory=list)

    def diff(self) -> Iterator[str]:
        for file in self.files:
            old, new = file.original.splitlines(), file.text.splitlines()
            yield from difflib.unified_diff(
                old, new, str(file.path), str(file.path), n=2, lineterm=""
            )

    def apply(self) -> list[str]:
        """Write every file or none. Returns the commands that undo it."""
        undo, staged = (
            [],
            {f.path: f.path.resolve().with_name(f".{f.path.name}.new") for f in self.files},
        )
        try:
            _BACKUPS.mkdir(exist_ok=True)
            (_BACKUPS / ".gitignore").write_text("*\n")  # endpoints.yml may hold passwords
            for file in self.files:
                if file.path.exists():  # a copy keeps its permissions
                    shutil.copy(file.path, staged[file.path])
                    shutil.copy(file.path, backup := _free_name(f"{_BACKUPS / file.path.name}.old"))
                    undo.append(shlex.join(["mv", str(backup), str(file.path)]))
                else:
                    undo.append(shlex.join(["rm", str(file.path)]))
                staged[file.path].write_bytes(file.text.encode())
            for path, new in staged.items():
                new.replace(path.resolve())
        except OSError as error:
            raise DialogxError(
                f"Cannot write {error.filename}: {error.strerror}. Check the folder's permissions."
            ) from error
        finally:
            for new in staged.values():
                new.unlink(missing_ok=True)
        return undo


def plan_init(
    config_path: Path,
    domain_path: Path | None,
    endpoints_path: Path,
    data: Path,
    intents: Sequence[str],
) -> Plan:
    domain_path = domain_path or next(filter(Path.exists, map(Path, _DOMAINS)), Path(_DOMAINS[0]))
    for path in (config_path, domain_path):
        if not path.exists():
            raise DialogxError(
                f"There is no {path} here. Run this in a Rasa project's folder (`rasa init` makes "
                "one), or name the file with --config or --domain."
            )
    config, endpoints = YamlFile(config_path), YamlFile(endpoints_path)
    domains = list(map(YamlFile, _yaml_files(domain_path)))
    plan = Plan([])
    if not any(RESPONSE in (each.data.get("responses") or {}) for each in domains):
        if domain_path.is_dir():
            domains.append(YamlFile(domain_path / "dialogx.yml", 'version: "3.1"\n'))
        domains[-1].add("responses", _RESPONSE)
    _add_policy(config, intents, plan.notes)
    if _type(endpoints, "tracker_store") != TRACKER_STORE:
        endpoints.wrap("tracker_store", _STORE, inner="store")
    if _type(endpoints, "nlg") != NLG:
        endpoints.wrap("nlg", f"type: {NLG}\n{_fallback(data, plan.notes)}", inner="nlg")
    plan.files = [each for each in (config, *domains, endpoints) if each.text != each.original]
    return plan


_DOMAINS = ("domain.yml", "domain.yaml", "domain")


def _add_policy(config: YamlFile, intents: Sequence[str], notes: list[str]) -> None:
    if config.data.get("recipe", "default.v1") != "default.v1":
        raise DialogxError(f"{config.path} has its own graph. Add {POLICY} to it by hand.")
    if not config.data.keys() & {"language", "pipeline", "policies", "recipe"}:
        raise DialogxError(f"{config.path} is not a Rasa configuration. Name yours with --config.")
    if _component(config, "policies", POLICY) is not None:
        return
    ours: dict[str, Any] = {"name": POLICY, "intents": [*dict.fromkeys(["nlu_fallback", *intents])]}
    rules = _component(config, "policies", "RulePolicy") or {}
    if not rules.get("enable_fallback_prediction", True):
        ours["core_fallback_threshold"] = None
    elif "core_fallback_threshold" in rules:
        ours["core_fallback_threshold"] = rules["core_fallback_threshold"]
    if (
        rules.get("core_fallback_action_name", "action_default_fallback")
        != "action_default_fallback"
    ):
        notes.append(
            f"dialogx now answers where {rules['core_fallback_action_name']} ran. To keep that "
            "action, set `core_fallback_threshold: null` on DialogxPolicy."
        )
    if config.data.get("pipeline") and _component(config, "pipeline", "FallbackClassifier") is None:
        notes.append("Your pipeline has no FallbackClassifier, so no message is nlu_fallback.")
    defaults = DEFAULT_POLICIES if config.data.get("policies") is None else ""
    config.add(
        "policies", defaults + yaml.safe_dump([ours], sort_keys=False, default_flow_style=None)
    )


def _fallback(data: Path, notes: list[str]) -> str:
    """If the project has a rule for nlu_fallback, its text is what a failure sends."""
    for path in _yaml_files(data):
        with suppress(DialogxError, KeyError, TypeError, AttributeError):  # Rasa will report it
            is_candidate = b"nlu_fallback" in path.read_bytes()  # NLU files can be large
            for rule in (YamlFile(path).data.get("rules") or []) if is_candidate else []:
                if rule["steps"][0].get("intent") == "nlu_fallback":
                    notes.append(
                        f"dialogx now answers in place of your rule {rule['rule']!r}. To keep the "
                        "rule, set `override_fallback_rule: false` on DialogxPolicy."
                    )
                    action = str(rule["steps"][-1].get("action"))
                    return yaml.safe_dump({"fallback_response": action}) * action.startswith(
                        "utter_"
                    )
    return ""


def _component(config: YamlFile, section: str, name: str) -> dict[str, Any] | None:
    listed = config.data.get(section)
    entries = (
        [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    )
    return next((each for each in entries if str(each.get("name")).endswith(name)), None)


def _type(endpoints: YamlFile, key: str) -> Any:
    section = endpoints.data.get(key) or {}
    if not isinstance(section, dict):
        raise DialogxError(f"{endpoints.path}: `{key}` must hold options, like `type: SQL`.")
    return section.get("type")


def _yaml_files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*.y*ml")) if path.is_dir() else [path]
    return [each for each in found if each.is_file()]


def _free_name(name: str) -> Path:
    """An earlier backup is never overwritten."""
    return _free_name(name + "~") if Path(name).exists() else Path(name)
