"""What the archives in tests/homes were made with. Older ones hold these values, so none may change."""

from collections import namedtuple

from support.server import TESTS

HOMES = TESTS / "homes"
SALES = HOMES / "sales.xlsx"
REPORT = "/mnt/user-data/outputs/report.md"
LONG_TURNS = 52

Person = namedtuple("Person", "email password token")
ADA = Person("ada@example.com", "test password of Ada", "sika_test-token-of-ada")
BOB = Person("bob@example.com", "test password of Bob", "sika_test-token-of-bob")

# From 0.2.0 on.
CY = Person("cy@example.com", "test password of Cy", "sika_test-token-of-cy")
SKILL = "---\nname: tides\ndescription: Read a tide table.\n---\nHigh water comes first.\n"
# Large enough for SQLite to keep it apart from the checkpoints.
TODOS = [{"content": f"Moor boat {number**7:x}.", "status": "pending"} for number in range(60)]
# Long enough for the message index to leave it out.
LOGBOOK = "\n".join(f"Day {day}: a calm sea." for day in range(200))
