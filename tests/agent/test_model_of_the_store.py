"""Random runs of add, reply, recall, forget and restart, beside a dict of lists."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from dialogx import Agent
from dialogx.core.errors import NotFoundError
from dialogx.db.audit import Audit

names = st.sampled_from(["ana", "Ana", "%"])
texts = st.one_of(
    st.sampled_from(["My cat is Miso.", "What is my cat called?"]), st.text(min_size=1)
)
texts = texts.filter(str.strip)
either = st.sampled_from([0, 1])


def test_two_agents_on_one_database_agree_with_a_simple_model(tiny, tmp_path):
    class Store(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.db = Path(tempfile.mkdtemp(dir=tmp_path)) / "chats.db"
            self.agents, self.chats, self.answered = [self.open(), self.open()], {}, {}

        def open(self):
            return Agent(self.db, tiny / "llama", max_tokens=3)

        def teardown(self):
            for agent in self.agents:
                agent.close()

        def check(self, name, hits):
            assert all(self.chats[name][h.position - 1] == (h.role, h.text) for h in hits)

        @rule(who=either, name=names, text=texts, role=st.sampled_from(["user", "assistant"]))
        def add(self, who, name, text, role):
            self.chats.setdefault(name, []).append((role, text))
            assert self.agents[who].add(name, text, role) == len(self.chats[name])

        @rule(who=either, name=names, text=texts, keyed=st.booleans())
        def reply(self, who, name, text, keyed):
            key = ascii(text)[:200] if keyed else None
            reply = self.agents[who].reply(name, text, key)
            if key and (first := self.answered.setdefault(name, {}).get(key)):
                assert (reply.id, reply.position, reply.text) == first
                return
            self.answered.setdefault(name, {})[key] = reply.id, reply.position, reply.text
            self.chats.setdefault(name, []).extend([("user", text), ("assistant", reply.text)])
            assert reply.position == len(self.chats[name])
            self.check(name, reply.context)

        @rule(name=names, query=texts)
        def recall(self, name, query):
            if name not in self.chats:
                with pytest.raises(NotFoundError):
                    self.agents[0].recall(name, query)
                return
            one, other = (agent.recall(name, query, k=99) for agent in self.agents)
            assert len({hit.position for hit in one}) == len(self.chats[name])
            self.check(name, one)
            scores = [{hit.position: hit.score for hit in hits} for hits in (one, other)]
            assert scores[0] == pytest.approx(scores[1], abs=1e-3)

        @rule(who=either, name=names)
        def forget(self, who, name):
            if name in self.chats:
                assert self.agents[who].forget(name) == len(self.chats.pop(name))
                self.answered.pop(name, None)

        @rule(who=either)
        def restart(self, who):
            self.agents[who].close()
            self.agents[who] = self.open()

        @invariant()
        def holds_exactly_what_was_said(self):
            audit = Audit(self.agents[0].database)
            assert len(list(audit.conversations())) == len(self.chats)
            for name, said in self.chats.items():
                assert [(turn["role"], turn["text"]) for turn in audit.transcript(name)] == said

    run_state_machine_as_test(Store, settings=settings(max_examples=10, stateful_step_count=30))
