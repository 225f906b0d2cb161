"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import sqlalchemy as sa
import typer

from dialogx.cli import app
from dialogx.corpora import read_chats
from dialogx.corpora.schemas import read_schema
from tests.servers import ROOT, Dialogx

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "probes/README.md"]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(("page", "lines"), [("README.md", 1), ("docs/usage.md", 3)])
def test_python(page, lines, default_bundle, monkeypatch, capsys):
    monkeypatch.setenv("DIALOGX_MODEL", str(default_bundle))
    exec(blocks(page, "python")[0], {})
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) >= lines and all("Miso" in line for line in printed[:2])


def test_the_openai_client(tiny, tmp_path, monkeypatch, capsys):
    with Dialogx(tmp_path / "chats.db", tiny / "llama") as server:
        monkeypatch.setenv("DIALOGX_TOKEN", server.TOKEN)
        (example,) = blocks("docs/server.md", "python")
        exec(example.replace("http://127.0.0.1:8000", server.ready().url), {})
        assert len(server.post("recall", conversation="ana", query="cat")) == 2
    assert capsys.readouterr().out.strip()


def test_sql(agent):
    agent.add("ana", "My cat is called Miso.")
    for _ in range(3):
        agent.add("ana", "Yes.")
    agent.reply("ana", "What is my cat called?", top_k=9)
    (query,) = blocks("docs/storage.md", "sql")
    with agent.database.read() as connection:
        rows = connection.execute(sa.text(query.replace("> 100", "> 1"))).all()
    assert "My cat is called Miso." in [row.recalled for row in rows]


def test_files():
    for language, texts in ("json", 1), ("csv", 2):
        Path("example").write_text(blocks("docs/formats.md", language)[0])
        assert [(chat.id, len(chat.messages)) for chat in read_chats("example")] == [("ana", texts)]
    Path("schema.yml").write_text(blocks("docs/state.md", "yaml")[0])
    assert read_schema(["schema.yml"])


@every_page
def test_every_command_and_option_exists(page):
    lines = "\n".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ")
    found = re.findall(r"(?:^|[$&|] |bin/|-m )dialogx ([^\n&|#>]+)", lines, re.M)
    for line in found + re.findall(r"`dialogx ([a-z][^`]*)`", page.read_text("utf-8")):
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands") and words and words[0] != "...":
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))) <= {*known, "--help"}, line


@every_page
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], name
