"""What people call the two sides of a chat."""

_USER = "user human customer client visitor caller guest enduser end-user end_user usr"
_ASSISTANT = "assistant bot ai chatbot agent operator support advisor representative gpt model"
ROLE_SPELLINGS = {
    **dict.fromkeys([*_USER.split(), "end user"], "user"),
    **dict.fromkeys([*_ASSISTANT.split(), "support agent", "virtual agent"], "assistant"),
}
