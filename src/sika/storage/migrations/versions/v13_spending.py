"""To be written."""

revision = "13"
down_revision = "12"


def upgrade() -> None:
    pass
