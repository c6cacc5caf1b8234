"""Usage: recalculate FILE.xlsx

Stores a result with each formula that has none, and lists those whose result is an error. LibreOffice
calculates a copy, and only the results are taken from it, since saving would change charts and styles.
"""

from __future__ import annotations

import io
import posixpath
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree
from openpyxl.utils import rows_from_range

_WORKBOOK = "xl/workbook.xml"
_MAX_LISTED = 20


class _Workbook:
    def __init__(self, path: Path) -> None:
        self._archive = ZipFile(io.BytesIO(path.read_bytes()))
        self._trees: dict[str, etree.Element] = {}
        self.settings = self._tree(_WORKBOOK).findall("{*}calcPr")

    def _tree(self, part: str) -> etree.Element:
        return self._trees.setdefault(part, etree.fromstring(self._archive.read(part)))

    def formula_cells(self) -> dict[str, etree.Element]:
        """Return the cells that have a formula, each by its place, such as `Sales!B7`."""
        links = {link.get("Id"): link.get("Target", "") for link in self._tree("xl/_rels/workbook.xml.rels")}
        cells = {}
        for sheet in self._tree(_WORKBOOK).iterfind("{*}sheets/{*}sheet"):
            link = next(value for key, value in sheet.items() if str(key).endswith("}id"))
            part = posixpath.normpath(posixpath.join("/xl", links[str(link)]))[1:]
            arrays = self._tree(part).iterfind(".//{*}f[@t='array']")
            # Only the first cell of an array formula has the formula.
            covered = {place for f in arrays for row in rows_from_range(f.get("ref", "A1")) for place in row}
            for cell in self._tree(part).iterfind("{*}sheetData/{*}row/{*}c"):
                if cell.find("{*}f") is not None or cell.get("r") in covered:
                    cells[f"{sheet.get('name')}!{cell.get('r')}"] = cell
        return cells

    def save(self, path: Path) -> None:
        with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
            for name in self._archive.namelist():
                tree = self._trees.get(name)
                content = self._archive.read(name) if tree is None else etree.tostring(tree, encoding="utf-8")
                archive.writestr(name, content)
        path.write_bytes(file.getvalue())


def _store(cell: etree.Element, kind: str, value: str | None) -> None:
    for old in cell.findall("{*}v"):
        cell.remove(old)
    cell.set("t", kind)
    if value is not None:
        stored = etree.SubElement(cell, etree.QName(etree.QName(cell).namespace, "v"))
        stored.text = "0.0" if (kind, value) == ("n", "0") else value  # A bare 0 would pass for no result.


def _calculated_by_libreoffice(book: _Workbook) -> dict[str, etree.Element]:
    with tempfile.TemporaryDirectory() as folder:
        book.save(Path(folder, "book.xlsx"))
        command = ["soffice", "--headless", "--convert-to", "xlsx", "--outdir", "done", "book.xlsx"]
        # With a profile of its own, or it would hand the file to another LibreOffice that is at work.
        command.append(f"-env:UserInstallation={Path(folder, 'profile').as_uri()}")
        subprocess.run(command, cwd=folder, capture_output=True)
        if not (result := Path(folder, "done", "book.xlsx")).exists():
            sys.exit("LibreOffice could not open the workbook.")
        return _Workbook(result).formula_cells()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not shutil.which("soffice"):
        sys.exit(
            "LibreOffice is not installed here. Excel will calculate the formulas when it opens the file."
        )
    cells = (book := _Workbook(path := Path(sys.argv[1]))).formula_cells()
    # A library that asks Excel to calculate on opening may store a 0 in the meantime.
    is_deferred = any(settings.get("fullCalcOnLoad") in ("1", "true") for settings in book.settings)
    lacking = (None, "", "0") if is_deferred else (None,)
    if missing := {place: cell for place, cell in cells.items() if cell.findtext("{*}v") in lacking}:
        for cell in missing.values():
            _store(cell, "n", None)
        for place, result in _calculated_by_libreoffice(book).items():
            if place in missing:
                _store(missing[place], result.get("t", "n"), result.findtext("{*}v"))
    errors = [f"{place} is {cell.findtext('{*}v')}" for place, cell in cells.items() if cell.get("t") == "e"]
    if missing:
        book.save(path)
    print(f"{len(cells)} formula(s), {len(errors)} with an error.", *errors[:_MAX_LISTED], sep="\n")


if __name__ == "__main__":
    main()
