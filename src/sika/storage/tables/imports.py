"""The table of what `sika import` has brought in."""

from sqlalchemy import Column, String, Table

from sika.storage.tables.base import required, schema

# A row outlives its item, so that the next import does not bring back what a user has deleted.
imported_items = Table(
    "imported_items",
    schema,
    Column("digest", String, primary_key=True),  # of the item's key, which may hold a name
    required("value", String),
)
