import json
import shutil
from pathlib import Path

import bert_score
import numpy as np
import pytest
from scipy import stats

from dialogx import Agent
from dialogx.core.errors import DialogxError
from dialogx.core.text import normalise
from dialogx.core.zoo import SIZES
from dialogx.corpora import read_chats
from dialogx.corpora.scored import Written, read_lines, read_ratings
from dialogx.study.judges import Judges
from dialogx.study.panel import Panel
from dialogx.study.written import correlate
from tests.tiny import TEXTS
from tests.zoo import CHATS, PETS, TINY, write_pets


@pytest.fixture(scope="module")
def bert(tiny):
    return tiny / "sources/bert"


@pytest.fixture(scope="module")
def study(tiny, bert, command, tmp_path_factory):
    """A finished comparison's folder, a function that runs it again, and its figures."""
    folder = tmp_path_factory.mktemp("study")
    seen = write_pets(folder / "seen.jsonl")
    test = write_pets(folder / "test.jsonl", [*CHATS[:3], ["Hi", "A $fox$!"]])
    given = [test, "--train", seen, "--valid", seen, "--out", folder / "out", "--bert", bert]
    given += ["--arch", "seq2seq", "--arch", "hred", "--arch", "HRAN", "--size", "small"]
    given += ["--updates", 60, "--learning-rate", 0.04, "--perturb-limit", 2, "--json"]

    def run(*more):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(SIZES, "small", TINY)
            return command("eval", "compare", *given, *more)

    assert run("--max-minutes", 0) == ""
    return folder / "out", run, json.loads(run("--bundle", tiny / "gpt2"))


def test_compare_writes_the_tables_and_a_plot(study):
    out, _, found = study
    quality = found["quality"]
    assert list(quality) == ["Seq2Seq+attn", "HRED", "HRED+WA", "gpt2"]
    assert (found["contexts"], found["unseen contexts"], found["perturbed"]["dialogues"]) == (
        10,
        1,
        2,
    )
    perplexity = {name: row["metrics"]["Perplexity"]["value"] for name, row in quality.items()}
    assert perplexity["HRED+WA"] < found["unigram"]
    gain = quality["HRED+WA"]["minus"]["HRED"]["Perplexity"]["value"]
    assert gain == pytest.approx(perplexity["HRED+WA"] - perplexity["HRED"])
    tables = (out / "tables.md").read_text()
    assert all(f"## Table {n}" in tables for n in (4, 5, 6)) and "| HRED+WA minus HRED |" in tables
    assert (out / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_compare_does_nothing_twice(study, tiny):
    out, run, found = study
    kept = [*out.glob("*.answers.json"), *out.glob("*/*.safetensors"), *out.glob("*/bundle/*")]
    before = [path.stat().st_mtime_ns for path in kept]
    assert json.loads(run("--bundle", tiny / "gpt2")) == found
    assert [path.stat().st_mtime_ns for path in kept] == before and len(kept) == 17
    with pytest.raises(DialogxError, match="a name of its own"):
        run("--bundle", "one/bundle", "--bundle", "two/bundle")


def test_ruber_learns_which_reply_fits(study, bert):
    histories = [chat[:at] for chat in CHATS for at in (1, 2)]
    real = [chat[at] for chat in CHATS for at in (1, 2)]
    judges = Judges(Panel(str(bert), ruber=study[0] / "ruber"), histories, [[t] for t in real])
    right, wrong = (judges.scores(range(8), each)["BERT-RUBER"] for each in (real, real[::-1]))
    assert right.min() > 50 > wrong.max()


def test_train_export_and_chat(command, cli, tmp_path):
    chats = write_pets(tmp_path / "pets.jsonl")
    data = ["--train", chats, "--valid", chats, "--out", "run", "--size", "small", "--updates", 60]
    said = command("train", "zoo", "--arch", "wseq", "--word-attention", *data)
    assert "Next: dialogx export run-bundle --checkpoint run" in said
    with pytest.raises(DialogxError, match="holds a run on other"):
        command("train", "zoo", "--arch", "hred", *data)
    command("export", "run-bundle", "--checkpoint", "run")
    assert cli("chat", "--model", "run-bundle", stdin="I have a fox.") == "nice!\n"
    reply = json.loads(cli("chat", "--model", "run-bundle", "--json", stdin="What is it?"))
    assert (reply["text"], reply["position"], len(reply["context"])) == ("it's a fox.", 4, 3)
    assert [len(chat.messages) for chat in read_chats(tmp_path / "chats.db")] == [4]
    with pytest.raises(DialogxError, match="has no top_k"):
        command("chat", "--model", "run-bundle", "--top-k", 2)
    with pytest.raises(DialogxError, match="holds a zoo model"):
        Agent(":memory:", "run-bundle")


@pytest.mark.parametrize(
    ("change", "cause"),
    [(('"format": 1', '"format": 2'), "Upgrade dialogx"), (('"cat"', '"bat"'), "is damaged")],
)
def test_a_newer_or_damaged_zoo_bundle_is_refused(change, cause, study, command):
    manifest = shutil.copytree(study[0] / "hred/bundle", Path("copy")) / "zoo.json"
    manifest.write_text(manifest.read_text().replace(*change))
    with pytest.raises(DialogxError, match=cause):
        command("eval", "attention", "Hi", "--model", "copy")


def test_a_zoo_model_never_replaces_the_default_bundle_unasked(study, command, monkeypatch):
    monkeypatch.delenv("DIALOGX_MODEL")
    with pytest.raises(DialogxError, match="would replace the default bundle"):
        command("export", "--checkpoint", study[0] / "hred")


@pytest.mark.parametrize("arch", ["seq2seq", "hred", "hred+wa"])
def test_attention(arch, study, command):
    given = ["a cat $", "Nice!", "--reply", "it is", "--model", study[0] / arch / "bundle"]
    found = json.loads(command("eval", "attention", *given, "--json"))
    assert found["turns"] == [["a", "cat", "<unk>", "<end>"], ["nice", "!", "<end>"]]
    over_turns = np.array(found["over_turns"])
    assert over_turns.shape == (3, 2) and over_turns.sum(1) == pytest.approx(1)
    if arch == "hred":
        assert found["over_words"] is None
    else:
        assert np.array(found["over_words"])[:, :4].sum(1) == pytest.approx(over_turns[:, 0])
    command("eval", "attention", *given, "--out", "map.svg")
    assert ("nice" in Path("map.svg").read_text()) == (arch != "hred")


def test_perturb_on_a_zoo_model_and_on_a_bundle(study, tiny, bert, command):
    chats, zoo = write_pets(Path("pets.jsonl"), CHATS[:2]), study[0] / "hred+wa/bundle"
    how = ["--bert", bert, "--ruber", study[0] / "ruber"]
    said = command("eval", "perturb", chats, "--model", zoo, *how)
    assert all(each in said for each in ("noun drop", "mean of the ten", "BERT-RUBER", "uses: "))
    given = ["eval", "perturb", chats, "--model", tiny / "llama", "--perplexity-only", "--json"]
    found = json.loads(command(*given))
    assert found["contexts"] == 4 and found["drops"]["truncate: Perplexity %"]["value"] != 0
    assert found == json.loads(command(*given))


def test_bertscore_equals_the_package(bert):
    replies = [normalise(text) for text in TEXTS[:6]]
    references = [[normalise(text) for text in TEXTS[at : at + 1 + at % 2]] for at in range(5, 11)]
    ours = Judges(Panel(str(bert)), [], references).scores(range(6), replies)["BERTScore"]
    folder = shutil.copytree(bert, Path("bert"))
    config = json.loads((folder / "tokenizer_config.json").read_text()) | {"model_max_length": 512}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    theirs = bert_score.score(replies, references, "bert", 2, idf=True, nthreads=0)[2]
    assert ours == pytest.approx(100 * theirs.numpy(), abs=0.02) and ours[5] < 99


def test_score_and_files_of_unequal_length(bert, command):
    Path("replies.txt").write_bytes("\ufeffa cat\r\n\r\na cat\r\n\r\n".encode())
    Path("references.txt").write_text("A cat\n\nA  cat")
    given = ["eval", "score", "replies.txt", "references.txt", "--bert", bert]
    found = json.loads(command(*given, "--json"))
    values = [round(each["value"], 1) for each in found["metrics"].values()]
    assert (found["replies"], values) == (2, [50, 50, 100, 100, 100, 100])
    Path("references.txt").write_text("A cat\n")
    with pytest.raises(DialogxError, match=r"references.txt has 1 lines and replies.txt has 3"):
        command(*given)
    Path("references.txt").write_text("\n\nA cat\n")
    with pytest.raises(DialogxError, match="line 1 is blank"):
        command(*given)
    with pytest.raises(DialogxError, match="Add --contexts"):
        command(*given, "--ruber", "anything")


def test_an_empty_reply_is_a_reply():
    Path("replies.txt").write_text("Yes\n\n")
    Path("references.txt").write_text("Yes\nNo\n")
    found = read_lines(Path("replies.txt"), [Path("references.txt")], None)
    assert [each.reply for each in found] == ["Yes", ""]


def test_ratings(bert, command):
    rows = [
        Written(f"a {pet}", ["a cat"], ["hi", pet], n % 3 / 2) for n, pet in enumerate(PETS * 2)
    ]
    lines = [f"hi||||{r.history[1]};{r.reply};a cat;{r.rating}".replace(".", ",") for r in rows]
    Path("r.csv").write_text(
        "\n".join(["Ratings", "Context;Response;Reference;Rating", "", *lines])
    )
    assert read_ratings(Path("r.csv")) == rows
    panel, ratings = Panel(str(bert)), [row.rating for row in rows]
    scores = Judges(panel, [], [["a cat"]] * 8).scores(range(8), [row.reply for row in rows])
    found = correlate(rows, panel)["correlations"]
    for name, theirs in ("Pearson", stats.pearsonr), ("Spearman", stats.spearmanr):
        expected = theirs(scores["Greedy"], ratings)[0]
        assert found[f"Greedy: {name}"]["value"] == pytest.approx(expected, abs=1e-5)
    assert "8 ratings" in command("eval", "ratings", "r.csv", "--bert", bert)
    Path("r.csv").write_text("context,reply,reference,rating\nhi,a,b,good")
    with pytest.raises(DialogxError, match="line 2: The rating 'good' is not a number"):
        read_ratings(Path("r.csv"))
