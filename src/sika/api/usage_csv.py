"""Usage as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from decimal import Decimal

from sika.models.prices import BILLION
from sika.storage.records import COUNTS, Json

# A formula begins with one of these signs, or with its full-width form. Where Excel divides cells at
# semicolons or tabs it overlooks the quotes, so a cell may also begin in the middle of a text.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_NUMBER_OR_DATE = re.compile(r"[\d.][\d.,:/%eE+\- ]*")


def as_csv(days: Iterable[Json]) -> bytes:
    """Writes a line for each row. With no known price, its cost and its currency are empty."""
    writer = csv.writer(file := io.StringIO())
    writer.writerow(("day", "user_id", "email", "user_deleted", "model", *COUNTS, "cost", "currency"))
    for row in days:
        who = _as_text(row["owner_id"]), _as_text(row["email"]), "true" if row["is_deleted"] else "false"
        cost = f"{Decimal(row['cost']) / BILLION:f}" if row["currency"] else ""
        counts = (row[name] for name in COUNTS)
        writer.writerow((row["day"], *who, _as_text(row["model"]), *counts, cost, row["currency"]))
    return file.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for the local encoding.


def _as_text(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would take for a formula, a number or a date."""
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _BEFORE_FORMULA.sub("'", text)
