"""Rasa's own form action and trackers in this process, with a real action server's protocol."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from rasa.core.actions.action import action_for_name_or_text
from rasa.core.channels import CollectingOutputChannel
from rasa.shared.core.domain import Domain
from rasa.shared.core.events import (
    ActionExecuted,
    ActiveLoop,
    AllSlotsReset,
    SessionStarted,
    SlotSet,
    UserUttered,
)
from rasa.utils.endpoints import EndpointConfig

from dialogx.components import DialogxNLG, DialogxTrackerStore
from dialogx.components.startup import Startup
from dialogx.db.erasure import erase

TYPES = {
    "day": "text", "people": "float", "outside": "bool", "size": "categorical", "dishes": "list",
    "unlisted": "text", "start": "text", "end": "text",
}  # fmt: skip


def make_domain(**more):
    slots = {}
    for name, kind in TYPES.items():
        entity = "city" if name in ("start", "end") else name
        mapping = {"type": "from_entity", "entity": entity, "not_intent": "chat"}
        slots[name] = {"type": kind, "mappings": [mapping | {"conditions": [{"active_loop": "f"}]}]}
    slots["size"]["values"] = ["small", "large"]
    return Domain.from_dict(
        {
            "intents": ["inform", "chat"],
            "entities": [*TYPES, "city"],
            "slots": slots,
            "forms": {"f": {"required_slots": list(TYPES)}},
            "responses": {"utter_dialogx": [{"text": "Sorry."}]},
            **more,
        }
    )


def said(intent="inform", confidence=1.0, **values):
    entities = [
        {"entity": entity, "value": value, "confidence_entity": confidence}
        for entity, found in values.items()
        for value in (found if isinstance(found, list) else [found])
    ]
    return UserUttered(f"Said {values}", {"name": intent}, entities)


@pytest.fixture
def start(tiny, monkeypatch):
    """The slots that are set once the form has started, after each batch of events was saved."""
    monkeypatch.setattr(Startup, "serving", False)
    store = DialogxTrackerStore(fill_slots=[name for name in TYPES if name != "unlisted"])
    nlg = DialogxNLG(EndpointConfig(model=str(tiny / "llama")), make_domain())

    async def run(batches, now, domain, endpoint, sender):
        store.domain = domain
        for events in batches:
            tracker = await store.get_or_create_tracker(sender)
            for event in events if isinstance(events, list) else [events]:
                tracker.update(event)
            await store.save(tracker)
        tracker = await store.get_or_create_tracker(sender)
        tracker.update_with_events([ActionExecuted("action_listen"), now or said()], domain)
        form = action_for_name_or_text("f", domain, endpoint)
        tracker.update_with_events(
            await form.run(CollectingOutputChannel(), nlg, tracker, domain), domain
        )
        return {
            name: tracker.get_slot(name) for name in TYPES if tracker.get_slot(name) is not None
        }

    def start(*batches, now=None, domain=None, endpoint=None, sender="ana"):
        return asyncio.run(run(batches, now, domain or make_domain(), endpoint, sender))

    start.database = store.history
    return start


def test_listed_slots_are_filled_by_type_from_earlier_sessions(start):
    first = said(day="Monday", people="six", outside="yes", size="LARGE", dishes=["a", "b"])
    assert start(first, said(day="Sunday", unlisted="x"), SessionStarted()) == {
        "day": "Sunday", "people": 6, "outside": True, "size": "large", "dishes": ["a", "b"],
    }  # fmt: skip
    assert start(sender="bo") == start(first, sender="default") == {}


def test_what_is_unsure_or_unfit_is_left_to_the_form(start):
    unfit = said(
        people="lots", outside="perhaps", size="huge", city="Ely", day=["Friday", "Monday"]
    )
    assert start(unfit, said(confidence=0.6, dishes="soup"), said("chat", people="2")) == {}


def test_what_the_user_says_now_and_a_set_slot_win(start):
    before = said(day="Sunday", people="6")
    assert start(before, SlotSet("people", 2), now=said(day="Friday")) == {
        "day": "Friday",
        "people": 2,
    }


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [ActiveLoop("f"), ActiveLoop(None)],
        lambda: [SlotSet("day", None)],
        lambda: [AllSlotsReset()],
        lambda: [said(), SlotSet("day", "set by an action")],
        lambda: [SessionStarted(), AllSlotsReset()],
    ],
)
def test_a_used_value_does_not_come_back_until_it_is_said_again(start, ending):
    assert start(said(day="Sunday"), ending(), SessionStarted()) == {}
    assert start(said(day="Sunday"), SessionStarted()) == {"day": "Sunday"}


def test_an_erased_value_does_not_come_back(start):
    assert start(said(day="Sunday")) == {"day": "Sunday"}
    erase(start.database, "ana")
    assert start(SessionStarted()) == {}


class ClosedOnSunday(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        day = asked["tracker"]["slots"]["day"]
        event = {"event": "slot", "name": "day", "value": None if day == "Sunday" else day.upper()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"events": [event], "responses": []}).encode())


def test_the_forms_validation_has_the_last_word(start):
    with HTTPServer(("127.0.0.1", 0), ClosedOnSunday) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = EndpointConfig(f"http://127.0.0.1:{server.server_port}/webhook")
        given = {"domain": make_domain(actions=["validate_f"]), "endpoint": endpoint}
        assert start(said(day="Sunday"), **given) == {}
        assert start(said(day="Friday"), **given) == {"day": "FRIDAY"}
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fill_slots": ["dya"]}, "Did you mean 'day'"),
        ({"fill_slots": "day"}, "must list slots"),
        ({"fill_slots": ["day"], "fill_confidence": 90}, "fill_confidence"),
    ],
)
def test_a_wrong_list_stops_rasa(options, message, monkeypatch):
    monkeypatch.setattr(Startup, "serving", False)
    with pytest.raises(SystemExit, match=message):
        store = DialogxTrackerStore(**options)
        store.has_nlg, store.domain = True, make_domain()
