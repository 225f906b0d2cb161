"""The tracker store: wraps the project's own, and records each turn in dialogx once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rasa.core.tracker_store import InMemoryTrackerStore, TrackerStore
from rasa.utils.endpoints import EndpointConfig

from dialogx.client import Client
from dialogx.components.events import mark_stored
from dialogx.components.forms import Filling
from dialogx.components.notes import Notes
from dialogx.components.recorder import Recorder
from dialogx.components.sql_store import CachedSQLTrackerStore
from dialogx.components.startup import Startup, stopping_rasa
from dialogx.core.errors import DialogxError
from dialogx.core.rasa_names import NLG, RESPONSE, conversation_of
from dialogx.core.settings import check_number
from dialogx.core.slots import FILL_CONFIDENCE
from dialogx.db.database import Database
from dialogx.db.mirror import record

_COMPACT_TURNS = 10


class DialogxTrackerStore(TrackerStore):
    def __init__(
        self,
        domain: Any = None,
        event_broker: Any = None,
        host: str | None = None,  # Rasa's name for `url`
        store: dict[str, Any] | None = None,
        db: str | None = None,
        server: str | None = None,
        server_token: str | None = None,
        compact: bool | int = False,
        fill_slots: list[str] | dict[str, str] | None = None,
        fill_confidence: float = FILL_CONFIDENCE,
        **unknown: Any,
    ) -> None:
        with stopping_rasa():
            if stray := [*unknown, *(["url"] if host else [])]:
                raise DialogxError(
                    f"tracker_store in endpoints.yml has an unknown option {stray[0]!r}. It takes "
                    "db, server, server_token, compact, fill_slots and fill_confidence; your own "
                    "store's go under `store:`."
                )
            if db and server:
                raise DialogxError("tracker_store has both db and server. Keep one of them.")
            self.filling = Filling.parse(fill_slots, fill_confidence)
            self._store = _wrapped(store, domain, event_broker, compact)
            self.history: Client | Database
            if server:
                self.history = Client(server, server_token)
                self.history.check()
                self.recorder = Recorder(self._store, self.history.record)
            else:
                self.history = Database(db)
                self.recorder = Recorder(self._store, partial(record, self.history))
        self.has_nlg = False
        self.on_save: Callable[[str], object] = lambda _: None
        super().__init__(domain, event_broker)
        Startup.store = self

    @property
    def domain(self) -> Any:
        return self._store.domain

    @domain.setter
    def domain(self, domain: Any) -> None:
        """Rasa sets it when a model has loaded: the first moment to compare the two."""
        self._store.domain = domain
        if domain is None or domain.is_empty():
            return
        with stopping_rasa():
            if RESPONSE in domain.responses and not self.has_nlg:
                raise DialogxError(f"The nlg in endpoints.yml is not {NLG}. Run `dialogx init`.")
            if RESPONSE not in domain.responses and self.has_nlg:
                raise DialogxError(
                    "This Rasa model was trained without dialogx. Run `dialogx init`, then "
                    "`rasa train`."
                )
            if self.filling.names:
                if not self.has_nlg:
                    raise DialogxError(f"fill_slots needs the nlg {NLG}. Run `dialogx init`.")
                self.filling.check(domain)
                self.recorder.notes = Notes(self.filling.names, domain)
        Startup.serving = True

    async def save(self, tracker: Any) -> None:
        try:
            await self._store.save(tracker)
        finally:
            if conversation := conversation_of(tracker.sender_id):
                await self.recorder.record_or_retry(conversation, tracker)
                self.on_save(conversation)

    async def retrieve(self, sender_id: str) -> Any:
        return _marked(await self._store.retrieve(sender_id))

    async def retrieve_full_tracker(self, conversation_id: str) -> Any:
        return _marked(await self._store.retrieve_full_tracker(conversation_id))

    async def keys(self) -> Iterable[str]:
        return await self._store.keys()


def _marked(tracker: Any) -> Any:
    if tracker is not None:
        mark_stored(tracker.events)
    return tracker


def _wrapped(options: Any, domain: Any, broker: Any, compact: bool | int) -> Any:
    if not isinstance(options, dict | None):
        raise DialogxError("`store:` under tracker_store must hold your store's type and options.")
    config = EndpointConfig.from_dict(options or {})
    kind = str(config.type or "memory")
    turns = (
        _COMPACT_TURNS if compact is True else check_number("compact", compact or 0, int, 0, 9999)
    )
    if kind.lower() == "sql":
        return CachedSQLTrackerStore(
            turns, domain=domain, host=config.url, event_broker=broker, **config.kwargs
        )
    if compact:
        raise DialogxError("compact works only with `type: SQL` under `store:`. Add it.")
    store = TrackerStore.create(config, domain, broker)
    if type(store) is InMemoryTrackerStore and "memory" not in kind.lower():
        raise DialogxError(
            f"The tracker store {kind!r} was not found. Correct `type` under `store:` in "
            "endpoints.yml."
        )
    return store
