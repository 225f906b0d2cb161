"""Model-written chats, and the programs that fit the shipped ranker and adapter."""
