"""What the Rasa components, `dialogx init` and custom actions agree on, without importing Rasa."""

from dialogx.core.errors import DialogxError
from dialogx.core.turns import check_conversation

RESPONSE = "utter_dialogx"  # the policy predicts it, and the NLG writes its text
POLICY = "dialogx.components.DialogxPolicy"
NLG = "dialogx.components.DialogxNLG"
TRACKER_STORE = "dialogx.components.DialogxTrackerStore"


def conversation_of(sender_id: object) -> str | None:
    """None for Rasa's anonymous sender, whom strangers share, and for an unusable id."""
    try:
        return None if sender_id in (None, "default") else check_conversation(str(sender_id))
    except DialogxError:
        return None
