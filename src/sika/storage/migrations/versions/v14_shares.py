"""To be written."""

revision = "14"
down_revision = "13"


def upgrade() -> None:
    pass
