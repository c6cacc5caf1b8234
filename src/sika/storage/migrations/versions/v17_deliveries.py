"""To be written."""

revision = "17"
down_revision = "16"


def upgrade() -> None:
    pass
