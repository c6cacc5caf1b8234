"""To be written."""

revision = "15"
down_revision = "14"


def upgrade() -> None:
    pass
