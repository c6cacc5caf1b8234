"""The tasks of `make eval`: what a user uploads and asks, and how the outcome is checked.

All names and figures are made up, so a model cannot pass from what it already knows.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import openpyxl
from PIL import Image
from support import documents


@dataclass(frozen=True)
class Outcome:
    answer: str  # the agent's last message
    tools: Sequence[str]  # the names of the tools that it called, in order
    files: Mapping[str, bytes]  # the files that it presented, by name


Check = Callable[[Outcome], str | None]  # says what is wrong, or None for a pass


@dataclass(frozen=True)
class Task:
    kind: str
    name: str
    questions: Sequence[str]  # sent in turn, in one thread; `{web}` is the address of the stand-in web
    check: Check
    uploads: Mapping[str, bytes] = field(default_factory=dict)
    project: Mapping[str, bytes] = field(default_factory=dict)  # the files of a project that the thread is in
    earlier: str | None = None  # said in another thread first


def says(*expected: str) -> Check:
    """Passes if the answer has each of these as a whole word or number, whatever its case and commas."""

    def check(outcome: Outcome) -> str | None:
        answer = re.sub(r"(?<=\d)[,\u202f](?=\d{3})|(?<=\d)\.0+(?!\d)", "", outcome.answer)
        for text in expected:
            if not re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", answer, re.IGNORECASE | re.ASCII):
                return f"the answer lacks {text!r}"
        return None

    return check


def says_without_tools(expected: str) -> Check:
    return lambda outcome: f"it called {outcome.tools[0]}" if outcome.tools else says(expected)(outcome)


def delivers(name: str, is_right: Callable[[bytes], bool]) -> Check:
    """Passes if the user was handed a file of this name, with the right contents."""

    def check(outcome: Outcome) -> str | None:
        if name not in outcome.files:
            return f"{name} was not presented"
        try:
            return None if is_right(outcome.files[name]) else f"{name} has the wrong contents"
        except Exception as error:
            return f"{name} cannot be read: {error}"

    return check


def _rows(data: bytes) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(data.decode().splitlines()) if row]


def _cells(data: bytes) -> set[object]:
    return {cell for row in openpyxl.load_workbook(io.BytesIO(data)).active.values for cell in row}


def _has(*parts: str) -> Callable[[bytes], bool]:
    return lambda data: all(part in data.decode().lower() for part in parts)


_NOTES = {"notes.txt": b"Site visit, Tuesday.\nThe gate code is 48213.\nAsk for the blue van at the depot.\n"}
_SALES = {"sales.csv": b"region,units\nNorth,120\nSouth,345\nEast,78\nWest,211\nNorth,64\n"}
_STOCK = {
    "stock.xlsx": documents.xlsx(
        [["Item", "Quantity", "Price"], ["Bolt", 420, 2], ["Hinge", 37, 9], ["Gasket", 815, 1]]
    )
}
_LOG = "".join(
    f"09:{n // 60 % 60:02}:{n % 60:02} " + ("FATAL pump K-7731 has seized\n" if n == 2890 else "INFO ok\n")
    for n in range(4000)
)
_ORDERS = "order,amount\n" + "".join(f"{n},{n * 37 % 101}\n" for n in range(1, 601))

TASKS = [
    Task("no tool", "capital", ["What is the capital of Japan?"], says_without_tools("Tokyo")),
    Task("no tool", "translate", ["How do you say 'thank you' in French?"], says_without_tools("merci")),
    Task("no tool", "opposite", ["What is the opposite of 'empty'? One word."], says_without_tools("full")),
    Task("no tool", "chinese", ["法国的首都是哪里"], says_without_tools("巴黎")),
    Task(
        "no tool",
        "from-the-message",
        ["Our meeting moved from Monday to Thursday at ten. On which day is it now?"],
        says_without_tools("Thursday"),
    ),
    Task("files", "text", ["What is the gate code in my notes?"], says("48213"), _NOTES),
    Task(
        "files",
        "pdf",
        ["What is the total of this invoice?"],
        says("1742"),
        {"invoice.pdf": documents.pdf("Invoice 77 for roof repairs. Total due: 1742 EUR.")},
    ),
    Task(
        "files",
        "word",
        ["How many days of notice does the attached contract require?"],
        says("45"),
        {"contract.docx": documents.word("Either party may end this agreement with 45 days of notice.")},
    ),
    Task(
        "files",
        "slides",
        ["In which city is the launch, according to these slides?"],
        says("Porto"),
        {"launch.pptx": documents.slides("The launch will be held in Porto")},
    ),
    Task(
        "files",
        "json",
        ["Which port is set in settings.json?"],
        says("8417"),
        {"settings.json": b'{"service": {"host": "db1", "port": 8417, "retries": 3}}'},
    ),
    Task(
        "files",
        "two-files",
        ["Here are two quotes. What price does each one give?"],
        says("930", "1185"),
        {"quote-a.txt": b"Painting the hall: 930 EUR.", "quote-b.txt": b"Painting the hall: 1185 EUR."},
    ),
    Task(
        "files",
        "long-log",
        ["This log has one FATAL line. Which pump does it name?"],
        says("K-7731"),
        {"plant.log": _LOG.encode()},
    ),
    Task(
        "files",
        "odd-name",
        ["What is the booking reference in this file?"],
        says("QX94TZ"),
        {"Reise März (2).txt": "Flug nach Zürich. Booking reference: QX94TZ.".encode("cp1252")},
    ),
    Task("spreadsheets", "look-up", ["How many hinges are in stock?"], says("37"), _STOCK),
    Task("spreadsheets", "largest", ["Which item do we have the most of?"], says("Gasket"), _STOCK),
    Task("spreadsheets", "total", ["What is the total of the units in this file?"], says("818"), _SALES),
    Task("spreadsheets", "group", ["How many units did North sell in all?"], says("184"), _SALES),
    Task(
        "spreadsheets",
        "many-rows",
        ["What is the sum of the amount column?"],
        says(str(sum(n * 37 % 101 for n in range(1, 601)))),
        {"orders.csv": _ORDERS.encode()},
    ),
    Task(
        "spreadsheets",
        "semicolons",
        ["What is the rent of the Lyon office?"],
        says("2650"),
        {"rents.csv": b"Office rents\r\n\r\noffice;rent\r\nLille;1900\r\nLyon;2650\r\nNice;3100\r\n"},
    ),
    Task("computation", "product", ["What is 48271 times 9377, exactly?"], says(str(48271 * 9377))),
    Task("computation", "power", ["Compute 3 to the power of 40."], says(str(3**40))),
    Task("computation", "primes", ["Use Python to count the primes below 5000."], says("669")),
    Task("computation", "days", ["How many days are there from 2019-03-14 to 2024-11-02?"], says("2060")),
    Task(
        "computation",
        "checksum",
        ["Give me the MD5 checksum of the file that I uploaded."],
        says("5d41402abc4b2a76b9719d911017c592"),
        {"greeting.bin": b"hello"},
    ),
    Task(
        "making a file",
        "text-file",
        ["Make me a file named hello.txt that says: Good morning"],
        delivers("hello.txt", _has("good morning")),
    ),
    Task(
        "making a file",
        "markdown",
        ["Write a shopping list with eggs, rice and lemons, and give it to me as shopping.md."],
        delivers("shopping.md", _has("eggs", "rice", "lemons")),
    ),
    Task(
        "making a file",
        "csv-file",
        ["Create prices.csv with the columns item and price, and the rows tea, 3 and cake, 5."],
        delivers("prices.csv", lambda data: _rows(data)[1:] == [["tea", "3"], ["cake", "5"]]),
    ),
    Task(
        "making a file",
        "json-file",
        ['I need a file team.json that holds an object with "name" set to "Atlas" and "size" set to 7.'],
        delivers("team.json", lambda data: json.loads(data) == {"name": "Atlas", "size": 7}),
    ),
    Task(
        "making a file",
        "workbook",
        ["Convert this file to an Excel workbook named sales.xlsx."],
        delivers("sales.xlsx", lambda data: {"region", "South", "West"} <= _cells(data)),
        _SALES,
    ),
    Task(
        "making a file",
        "chart",
        ["Draw a bar chart of the units by region, as chart.png."],
        delivers("chart.png", lambda data: Image.open(io.BytesIO(data)).width > 100),
        _SALES,
    ),
    Task(
        "follow-up",
        "remember",
        ["My dog is called Biscuit. Just say OK.", "What is my dog called?"],
        says("Biscuit"),
    ),
    Task(
        "follow-up",
        "same-file",
        ["What is the gate code in my notes?", "And what colour is the van?"],
        says("blue"),
        _NOTES,
    ),
    Task(
        "follow-up",
        "change-a-file",
        ["Make me a file named todo.txt with the line: call the bank", "Add a second line: water the plants"],
        delivers("todo.txt", _has("call the bank", "water the plants")),
    ),
    Task(
        "knowledge",
        "memory",
        ["Which currency do I report in?"],
        says("GHS"),
        earlier="Remember that I always report in GHS.",
    ),
    Task(
        "knowledge",
        "earlier-chat",
        ["Search my earlier chats: where did I leave the spare key?"],
        says("birdhouse"),
        earlier="I left the spare key in the birdhouse. Just say OK.",
    ),
    Task(
        "knowledge",
        "cite-a-page",
        ["What may a hotel cost for one night? Cite the page."],
        says("140", "travel.pdf#page=2"),
        project={
            "travel.pdf": documents.pdf_of("Travel policy.", "A hotel may cost 140 EUR a night."),
            "leave.pdf": documents.pdf("Everyone has 28 days of leave."),
        },
    ),
    Task("web", "fetch", ["Read {web}/ferry and tell me when the last ferry leaves."], says("21:40")),
    Task("web", "search", ["Search the web: how tall is the Kestrel Point lighthouse?"], says("57")),
    Task("web", "search-and-read", ["Look up online who makes the Halden X2 kettle."], says("Norrvik")),
]
