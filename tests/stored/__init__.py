"""What each release wrote, which every later one must open."""

CHAT = {
    "id": "ana",
    "messages": [
        {
            "role": "user",
            "content": "Nice weather. 猫\0",
            "name": "Ana",
            "time": "2026-03-31T14:05:00Z",
        },
        {"role": "user", "content": "My cat is called Miso.", "state": {"pet": "cat"}},
        *({"role": "assistant", "content": text} for text in ("It rains.", "One.", "Two.")),
    ],
}
QUESTION = "What is my cat called?"
