import re
import shutil
from pathlib import Path

import rasa.cli
import yaml

from dialogx.project.plan import DEFAULT_POLICIES
from tests.rasa_server import Rasa
from tests.rasa_server import rasa as run_rasa

RASA_FOLDER = Path(rasa.cli.__file__).parents[1]
OWN_FALLBACK = """
- rule: Ask again
  steps:
  - intent: nlu_fallback
  - action: utter_did_that_help
"""

KEYWORDS = "pipeline: [{name: KeywordIntentClassifier}, {name: FallbackClassifier}]"


def test_our_copy_of_the_default_policies_is_rasas():
    defaults = (RASA_FOLDER / "engine/recipes/config_files/default_config.yml").read_text()
    assert yaml.safe_load(DEFAULT_POLICIES) == yaml.safe_load(defaults)["policies"]


def test_init_train_test_and_run(tmp_path, cli, stored):
    shutil.copytree(RASA_FOLDER / "cli/initial_project", tmp_path, dirs_exist_ok=True)
    with (tmp_path / "data/rules.yml").open("a") as rules:
        rules.write(OWN_FALLBACK)
    config = tmp_path / "config.yml"  # the policies matter here, and DIET takes a minute to build
    config.write_text(re.sub(r"(?m)^pipeline:.*", KEYWORDS, config.read_text()))
    assert "in place of your rule 'Ask again'" in cli("init")
    run_rasa("train", cwd=tmp_path)
    assert "Nothing was changed" in cli("init")
    run_rasa("test", "core", "--stories", "tests", "--fail-on-prediction-errors", cwd=tmp_path)
    assert not (tmp_path / "chats.db").exists()
    with Rasa(tmp_path, "models") as bot:
        assert bot.ready().say("ana", "hello") == ["Hey! How are you?"]
        bot.say("ana", "/nlu_fallback")
        assert bot.say("ana", "perfect") == ["Great, carry on!"]
        assert [each["reply_id"] for each in bot.generated("ana")] == [1]
    assert len(stored(tmp_path / "chats.db", "ana")) == 6
