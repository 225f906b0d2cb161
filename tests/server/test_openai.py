import openai
import pytest


@pytest.fixture
def create(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.TOKEN, max_retries=0)
    assert [model.id for model in client.models.list()] == ["dialogx"]

    def send(*texts, **options):
        roles = ("user", "assistant")
        messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
        messages = [{"role": "system", "content": "Be brief."}, *messages]
        return client.chat.completions.create(
            model="any", messages=messages, max_tokens=8, **options
        )

    return send


def text(completion):
    return completion.choices[0].message.content


def test_resent_history_is_stored_once_whole_or_as_a_window(server, create):
    chat = ["yes", "said before dialogx", "yes"]
    for window in (99, 99, 3, 1, 99):
        chat += [text(create(*chat[-window:], user="ana")), "yes"]
    assert server.texts("ana") == chat[:-1]
    reply = server.get("audit/replies", conversation="ana")[0]
    assert "Be brief." in server.get(f"audit/replies/{reply['id']}")["prompt"]


def test_a_repeated_request_is_a_retry(server, create):
    assert len({text(create("a", "b", "c", user="retry")) for _ in range(2)}) == 1
    assert len(server.texts("retry")) == 4


def test_streaming(server, create):
    chunks = list(create([{"type": "text", "text": "Hello"}], user="stream", stream=True))
    assert server.texts("stream") == [
        "Hello",
        "".join(c.choices[0].delta.content or "" for c in chunks),
    ]
    assert chunks[-1].choices[0].finish_reason in ("stop", "length")


def test_without_a_user_nothing_is_stored(server, create):
    before = server.get("audit/conversations")
    context = create("My cat is Miso.", "Nice.", "And my cat?").dialogx["context"]
    assert [hit["text"] for hit in context] == ["My cat is Miso.", "Nice.", "And my cat?"]
    assert server.get("audit/conversations") == before


def test_the_clients_copy_of_an_erased_chat_does_not_come_back(server, create):
    answer = text(create("My secret.", user="bo"))
    server.post("forget", conversation="bo")
    create("My secret.", answer, "Hello again", user="bo")
    assert server.texts("bo")[::2] == ["Hello again"]


def test_errors_reach_the_client_as_its_own(create):
    with pytest.raises(openai.BadRequestError, match="must be the user's"):
        create("a", "b", user="bad")
    with pytest.raises(openai.BadRequestError, match=r"body\.n"):
        create("a", n=2)
