"""From a messy workbook to finished files with Chinese labels, by the bundled skills' own examples."""

import io
import re
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter
from support import documents
from support.scripted_model import Reply

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap", "libreoffice")]

OUTPUTS = "/mnt/user-data/outputs"
MESSY = [
    ["2026 年第一季度销售"],
    [],
    ["地区", "销售额"],
    ["华北 ", "1,200.50"],
    ["华南", 800],
    ["华北", "¥300"],
    ["华南", "n/a"],
    ["合计", 2300.5],
]
CLEAN = """
import pandas as pd, matplotlib.pyplot as plt, plotly.express as px
raw = pd.read_excel("../uploads/销售.xlsx", header=2, dtype=str)
raw["地区"] = raw["地区"].str.strip()
raw["销售额"] = raw["销售额"].str.replace("[¥,]", "", regex=True).astype(float)
sales = raw[raw["地区"] != "合计"].dropna()
totals = sales.groupby("地区")["销售额"].sum()
totals.plot.bar(title="各地区销售额", rot=0); plt.savefig("bars.png", dpi=150)
px.bar(totals, title="各地区销售额").write_html("../outputs/dashboard.html")
assert totals.sum() == raw["销售额"].iloc[-1]
"""
# Each example's sample data gives way to the cleaned data, and its words to Chinese ones.
CHANGES = {
    '[("North", 1200.5), ("South", 800), ("North", 300)]': "sales.values.tolist()",
    "[1500, 800]": "totals.tolist()",
    'f"{12500:,}"': 'f"{totals.iloc[0]:,}"',
    '"1,500"': 'f"{totals.iloc[0]:,}"',
    "doc.save(": 'doc.add_picture("bars.png", width=Cm(14)); doc.save(',
    "North sold nearly twice as much as South": "华北的销售额接近华南的两倍",
    "A heading that states the finding": "华北领先",
    'add_heading("Title"': 'add_heading("销售回顾"',
    "Sales review": "销售回顾",
    "Sales by region": "各地区销售额",
    "Sales (EUR)": "销售额（元）",
    "Region": "地区",
    "Total": "合计",
    "North": "华北",
    "South": "华南",
}
EXPECTED = {
    "report.docx": "| 华北 | 1,500.5 |",
    "sales.xlsx": "| 合计 | 2300.5 |",
    "review.pptx": "华北的销售额接近华南的两倍",
    "review.pdf": "销售回顾",
}


async def make_everything(chat, model):
    await chat.upload(("销售.xlsx", documents.xlsx(MESSY)))
    codes = [CLEAN]
    for skill in ("documents", "workbooks", "slides", "pdfs"):
        text = await chat.call(model, "read_file", path=f"/mnt/skills/public/{skill}/SKILL.md")
        (code,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        for old, new in CHANGES.items():
            code = code.replace(old, new)
        codes.append(code)
    paths = [f"{OUTPUTS}/{name}" for name in (*EXPECTED, "dashboard.html")]
    script = model.script(
        *(Reply(calls=[("python", {"code": code})]) for code in codes),
        Reply(calls=[("present_files", {"filepaths": paths})]),
        "做好了。",
    )
    assert (await chat.say(script))["artifacts"] == paths
    results = [request["messages"][-1]["content"] for request in script.requests[1:-1]]
    assert results == ["(no output)"] * len(codes)


async def test_a_messy_workbook_becomes_five_files_that_can_be_checked(server, chat, model):
    server.configure(models=[model.entry(supports_vision=True)])
    await make_everything(chat, model)
    for name, text in EXPECTED.items():
        assert text in await chat.call(model, "read_file", path=f"{OUTPUTS}/{name}")
        assert "data:image/png" in str(
            await chat.call(model, "view_image", image_path=f"{OUTPUTS}/{name}", page=1)
        )

    book = server.user_data(chat.id) / "outputs/sales.xlsx"
    before = ZipFile(io.BytesIO(book.read_bytes()))
    report = await chat.call(model, "bash", command="recalculate ../outputs/sales.xlsx")
    assert report == "3 formula(s), 0 with an error."
    assert [
        openpyxl.load_workbook(book, data_only=only)["Summary"]["B4"].value for only in (True, False)
    ] == [2300.5, "=SUM(B2:B3)"]
    with ZipFile(book) as after:
        assert all(
            before.read(part) == after.read(part) for part in ("xl/charts/chart1.xml", "xl/styles.xml")
        )


async def test_every_cell_of_an_array_formula_gets_its_result(chat, model):
    def save(file):
        with xlsxwriter.Workbook(file) as book:
            (sheet := book.add_worksheet()).write_row("A1", [1, 2, 3])
            sheet.write_array_formula("A2:C2", "{=A1:C1*2}")

    await chat.upload(("a.xlsx", documents.saved(save)))
    assert (await chat.call(model, "read_file", path="../uploads/a.xlsx")).endswith("| 2 | 4 | 6 |")


async def test_results_of_every_kind_are_stored_and_errors_are_named(chat, model):
    await chat.upload(("a.xlsx", documents.xlsx([["=1-1", '="a"&"好"', "=1>0", "=1/A1", '=""', "=2*3"]])))
    report = await chat.call(model, "bash", command="cp ../uploads/a.xlsx . && recalculate a.xlsx")
    assert report == "6 formula(s), 1 with an error.\nSheet!D1 is #DIV/0!"
    for path in ("a.xlsx", "../uploads/a.xlsx"):
        assert "| 0 | a好 | TRUE | #DIV/0! | 6 |" in await chat.call(model, "read_file", path=path)
