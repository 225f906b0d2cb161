import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.rasa_names import NLG, POLICY, TRACKER_STORE
from dialogx.project.yaml_file import YamlFile

CONFIG = """\
language: en  # ours
policies:
    # rules first
    - name: RulePolicy
      core_fallback_threshold: 0.4
"""
DOMAIN = 'version: "3.1"\nresponses:\n  # greetings\n  utter_hi:\n  - text: "Hi"\n'
ENDPOINTS = """\
tracker_store:  # production
    type: SQL
    # from the vault
    password: ${DB_PASSWORD}

nlg: {url: "http://127.0.0.1:5055/nlg"}
action_endpoint:
    url: http://127.0.0.1:5055/webhook
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())


def read(name):
    return yaml.safe_load(Path(name).read_bytes())


def snapshot():
    files = (path for path in Path().rglob("*") if path.is_file() and path.name != ".gitignore")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_own_store_and_nlg_are_wrapped_and_undo_restores_all(cli, save):
    write(
        {"config.yml": save(CONFIG), "domain.yml": save(DOMAIN), "endpoints.yml": save(ENDPOINTS)}
    )
    before = snapshot()
    assert f"+    type: {TRACKER_STORE}" in cli("init", "--dry-run")
    assert snapshot() == before
    out = cli("init", "--intent", "chitchat")
    assert read("config.yml")["policies"][0] == {
        "name": POLICY, "intents": ["nlu_fallback", "chitchat"], "core_fallback_threshold": 0.4,
    }  # fmt: skip
    assert set(read("domain.yml")["responses"]) == {"utter_hi", "utter_dialogx"}
    old, new = yaml.safe_load(ENDPOINTS), read("endpoints.yml")
    assert new["tracker_store"] == {"type": TRACKER_STORE, "store": old["tracker_store"]}
    assert new["nlg"] == {"type": NLG, "nlg": old["nlg"]}
    after = snapshot()
    for comment in (
        b"# ours",
        b"# rules first",
        b"# greetings",
        b"# production",
        b"# from the vault",
    ):
        assert any(comment in after[path] for path in before)
    assert "Nothing was changed" in cli("init")
    assert snapshot() == after
    subprocess.run(out.split("train again:")[1], shell=True, check=True)
    assert snapshot() == before


def test_default_policies_are_spelt_out_and_a_domain_folder_gets_a_file(cli):
    write({"config.yml": "language: en\npipeline:\npolicies: null\n", "domain/a.yml": DOMAIN})
    cli("init")
    names = [policy["name"] for policy in read("config.yml")["policies"]]
    assert (len(names), names[1], names[-1]) == (5, "RulePolicy", POLICY)
    assert read("config.yml")["pipeline"] is None
    assert Path("domain/a.yml").read_text() == DOMAIN
    assert "utter_dialogx" in read("domain/dialogx.yml")["responses"]
    assert read("endpoints.yml") == {"tracker_store": {"type": TRACKER_STORE}, "nlg": {"type": NLG}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Run this in a Rasa project's folder"),
        ({"config.yml": CONFIG, "domain.yml": "a: [1\nb: 2"}, "domain.yml, line 2 is not YAML"),
        ({"config.yml": CONFIG, "domain.yml": DOMAIN, "endpoints.yml": "nlg: 3"}, "must hold"),
        ({"config.yml": "title: a blog", "domain.yml": DOMAIN}, "not a Rasa configuration"),
    ],
)
def test_a_bad_project_is_left_as_it_is(cli, files, message):
    write(files)
    before = snapshot()
    assert message in cli("init", status=1)
    assert snapshot() == before


words = st.text("abc é#:", min_size=1, max_size=6)


@given(
    st.none() | st.dictionaries(words, words | st.lists(words), max_size=3),
    st.booleans(),
    st.integers(2, 6),
)
def test_any_layout_can_be_extended_and_wrapped(value, flow, indent):
    sections = ({"first": 1}, {"key": value}, {"last": [1]})
    inner = yaml.safe_dump(value, default_flow_style=True, width=30).removesuffix("...\n")
    texts = [yaml.safe_dump(each, default_flow_style=False, indent=indent) for each in sections]
    texts[1] = texts[1] if not flow else "key: " + inner.replace("\n ", "\n  ")
    write({"a.yml": "".join(texts)})
    added, wrapped = YamlFile(Path("a.yml")), YamlFile(Path("a.yml"))
    added.add("key", "new: 1\n")
    wrapped.wrap("key", "new: 1\n", "old")
    assert yaml.safe_load(added.text)["key"] == {"new": 1, **(value or {})}
    assert yaml.safe_load(wrapped.text)["key"] == {"new": 1} | ({"old": value} if value else {})
