"""The schema of release 0.1.0, from which migrations start. A new database is made from `tables` instead."""

revision = "6"
down_revision = None
