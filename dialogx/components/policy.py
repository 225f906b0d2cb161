"""The policy: decides when dialogx answers. It loads no model and writes nothing."""

from typing import Any

from rasa.core.constants import DEFAULT_CORE_FALLBACK_THRESHOLD, POLICY_PRIORITY
from rasa.core.constants import MEMOIZATION_POLICY_PRIORITY as STORIES
from rasa.core.constants import RULE_POLICY_PRIORITY as RULES
from rasa.core.policies.policy import Policy, PolicyPrediction, SupportedData
from rasa.engine.recipes.default_recipe import DefaultV1Recipe
from rasa.engine.storage.resource import Resource
from rasa.shared.core.domain import Domain
from rasa.shared.core.events import ActionExecuted, LoopInterrupted
from rasa.shared.core.generator import TrackerWithCachedStates
from rasa.shared.core.trackers import DialogueStateTracker
from rasa.shared.exceptions import InvalidConfigException

from dialogx.core.errors import DialogxError
from dialogx.core.rasa_names import RESPONSE
from dialogx.core.settings import check_names, check_number

_LISTEN, _FALLBACK = "action_listen", "nlu_fallback"


@DefaultV1Recipe.register(
    DefaultV1Recipe.ComponentType.POLICY_WITHOUT_END_TO_END_SUPPORT, is_trainable=True
)
class DialogxPolicy(Policy):
    @staticmethod
    def get_default_config() -> dict[str, Any]:
        return {
            POLICY_PRIORITY: STORIES - 0.5,  # above TED and UnexpecTED
            "intents": [_FALLBACK],
            "core_fallback_threshold": DEFAULT_CORE_FALLBACK_THRESHOLD,
            "override_fallback_rule": True,
        }

    @staticmethod
    def supported_data() -> SupportedData:
        return SupportedData.ML_AND_RULE_DATA

    def train(
        self, training_trackers: list[TrackerWithCachedStates], domain: Domain, **kwargs: Any
    ) -> Resource:
        """There is nothing to learn, but this is the moment to find mistakes."""
        try:
            self._check(domain)
        except DialogxError as error:
            raise InvalidConfigException(f"DialogxPolicy: {error}") from None
        with self._model_storage.write_to(self._resource) as folder:
            (folder / "checked").touch()
        return self._resource

    def predict_action_probabilities(
        self,
        tracker: DialogueStateTracker,
        domain: Domain,
        rule_only_data: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> PolicyPrediction:
        if tracker.latest_action_name == RESPONSE and _was_ours(tracker):
            if loop := tracker.active_loop_name:  # the form asks again, and takes no answer yet
                return self._predict(domain, loop, optional_events=[LoopInterrupted(True)])
            return self._predict(domain, _LISTEN)
        intent, threshold = (
            tracker.latest_message.intent_name,
            self.config["core_fallback_threshold"],
        )
        if tracker.latest_action_name == _LISTEN and tracker.latest_message.text:
            if intent in self.config["intents"]:
                overrides = intent == _FALLBACK and self.config["override_fallback_rule"]
                return self._predict(domain, RESPONSE, priority=RULES + 0.5 if overrides else None)
            if threshold is not None:  # wins exactly when Rasa's fallback would have
                return self._predict(domain, RESPONSE, threshold + 1e-6)
        return self._predict(domain, RESPONSE, 0.0)

    def _predict(
        self,
        domain: Domain,
        action: str,
        confidence: float = 1.0,
        priority: float | None = None,
        **options: Any,
    ) -> PolicyPrediction:
        probabilities = self._default_predictions(domain)
        probabilities[domain.index_for_action(action)] = confidence
        # Hidden, so that stories match as though the chat had not happened.
        return PolicyPrediction(
            probabilities,
            DialogxPolicy.__name__,
            priority or self.priority,
            hide_rule_turn=True,
            **options,
        )

    def _check(self, domain: Domain) -> None:
        config = self.config
        check_names(config, list(self.get_default_config()), "option")
        if RESPONSE not in domain.responses:
            raise DialogxError(f"The domain has no response {RESPONSE}. Run `dialogx init`.")
        if not isinstance(config["intents"], list):
            raise DialogxError("intents must be a list, like [nlu_fallback, chat].")
        check_names(config["intents"], domain.intents, "intent")
        if config["core_fallback_threshold"] is not None:
            check_number("core_fallback_threshold", config["core_fallback_threshold"], float, 0, 1)


def _was_ours(tracker: DialogueStateTracker) -> bool:
    """A rule or story may use the response too, and then knows what comes next."""
    last = next(event for event in reversed(tracker.events) if isinstance(event, ActionExecuted))
    return (last.policy or "").endswith(DialogxPolicy.__name__)
