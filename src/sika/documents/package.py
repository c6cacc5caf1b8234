"""The ZIP of XML parts that Office Open XML and OpenDocument files are."""

import io
import posixpath
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile

from lxml import etree
from lxml.etree import Element


@dataclass(frozen=True)
class Relationship:
    """A link from one part to another. `kind` is the last word of its type, such as `worksheet`."""

    id: str
    kind: str
    part: str


class Package:
    """Reads parts as XML trees, and writes the package again with the trees as they were changed."""

    def __init__(self, data: bytes) -> None:
        self.archive = ZipFile(io.BytesIO(data))
        self._names = set(self.archive.namelist())
        self._trees: dict[str, Element] = {}

    def tree(self, part: str) -> Element:
        if part not in self._trees:
            self._trees[part] = etree.fromstring(
                self.archive.read(part), etree.XMLParser(resolve_entities=False)
            )
        return self._trees[part]

    def _links(self, part: str) -> list[Element]:
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return self.tree(listing).findall("{*}Relationship") if listing in self._names else []

    def link_targets(self, part: str) -> dict[str | None, str]:
        """Return where each of a part's links leads, by its id, also if that is outside the package."""
        return {link.get("Id"): link.get("Target", "") for link in self._links(part)}

    def relationships(self, part: str) -> list[Relationship]:
        """List the parts that `part` links to and that exist. The package itself is the part ""."""
        folder, found = posixpath.dirname(part), []
        for link in self._links(part):
            target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))[1:]
            if target in self._names:
                found.append(
                    Relationship(link.get("Id", ""), link.get("Type", "").rpartition("/")[2], target)
                )
        return found

    def related(self, part: str, *kinds: str) -> list[Element]:
        return [self.tree(link.part) for link in self.relationships(part) if link.kind in kinds]

    def main_part(self) -> str:
        return next(link.part for link in self.relationships("") if link.kind == "officeDocument")

    def to_bytes(self) -> bytes:
        with ZipFile(file := io.BytesIO(), "w") as archive:
            for name in dict.fromkeys(self.archive.namelist()):
                tree = self._trees.get(name)
                archive.writestr(name, self.archive.read(name) if tree is None else etree.tostring(tree))
        return file.getvalue()


def attribute(element: Element | ElementTree.Element | None, name: str) -> str | None:
    """Return an attribute that has a namespace, whichever it is: the strict format has its own."""
    found = element.items() if element is not None else []
    return next((str(value) for key, value in found if str(key).endswith(f"}}{name}")), None)


def paragraphs_text(element: Element) -> str:
    """Return the words of the Word or drawing paragraphs inside an element, on one line."""
    paragraphs = ("".join(t.text or " " for t in p.iter("{*}t", "{*}tab")) for p in element.iter("{*}p"))
    return " ".join(" ".join(paragraphs).split())
