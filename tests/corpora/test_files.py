import gzip
import json
import shutil
from pathlib import Path

import pytest

from dialogx import DialogxError
from dialogx.corpora import read_chats
from dialogx.corpora.files import shown

FILES = {
    "train/b.csv": "role,text\nuser,b",
    "train/a.txt": "a __eou__",
    "train/schema.json": json.dumps([{"service_name": "Hotels_1"}]),
    "train/ratings.csv": "model,human_average_rating\nhuman,5",
    "train/._a.txt": "\0",
    "test/c.jsonl": json.dumps({"id": "c", "messages": [{"role": "user", "content": "c"}]}),
    "LICENSE.txt": "All rights reserved",
    "notes.xlsx": "",
}


def texts(source):
    return [chat.messages[0].text for chat in read_chats(source)]


@pytest.fixture(autouse=True)
def data(isolated):
    for name, text in FILES.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(text)


def test_a_folder_gives_its_dialogue_files_in_order(caplog):
    assert texts("data") == ["c", "a", "b"]
    assert caplog.messages == [
        "data/notes.xlsx was left out. If it holds chats, name it by itself."
    ]
    assert list(read_chats("data/train"))[:1] == list(read_chats("data/train/a.txt"))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_or_a_part_of_one_reads_as_its_folder_does(kind):
    archive = shutil.make_archive("packed/data", kind, "data")
    assert list(read_chats(archive)) == list(read_chats("packed")) == list(read_chats("data"))
    assert texts(f"{archive}/train") == ["a", "b"]
    assert texts(f"{archive}/train/b.csv") == ["b"]
    with pytest.raises(DialogxError, match=r"has no 'tra'. Name one of: .*test, train"):
        texts(f"{archive}/tra")
    Path(archive).write_bytes(Path(archive).read_bytes()[:-6])
    with pytest.raises(DialogxError, match="Cannot unpack"):
        texts(archive)


def test_a_bad_file_in_an_archive_is_named():
    Path("data/test/d.jsonl").write_text('\n{"id"}')
    with pytest.raises(DialogxError, match=r"data\.zip/test/d\.jsonl, line 2: Not valid JSON"):
        texts(shutil.make_archive("data", "zip", "data"))


def test_one_compressed_file():
    Path("a.txt.gz").write_bytes(gzip.compress(b"a __eou__"))
    assert list(read_chats("a.txt.gz")) == list(read_chats("data/train/a.txt"))


def test_nothing_to_read():
    Path("empty").mkdir()
    for source, message in ("empty", "holds no chats"), ("gone", "Cannot read gone"), ("", "blank"):
        with pytest.raises(DialogxError, match=message):
            texts(source)


@pytest.mark.parametrize(
    "url", ["pg://me:s3cret@host/db", "pg:/me:s3@/cret@host/db", "pg://host/db?password=s3cret"]
)
def test_a_password_is_never_shown(url):
    assert "cret" not in shown(url)
    with pytest.raises(DialogxError) as caught:
        texts(Path(url))
    assert "cret" not in str(caught.value)
