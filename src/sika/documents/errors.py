"""What a reader raises when it knows why a document cannot be read."""

PASSWORD = "it is protected by a password; save a copy without one"


class UnreadableError(Exception):
    """The message is the reason, as a clause."""
