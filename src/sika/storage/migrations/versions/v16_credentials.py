"""To be written."""

revision = "16"
down_revision = "15"


def upgrade() -> None:
    pass
