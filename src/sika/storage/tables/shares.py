"""The tables of links to chats."""
