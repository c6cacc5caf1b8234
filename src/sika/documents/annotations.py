"""Writes into a document's body what a person sees around it, and what anydoc would pass over.

That is comments, tracked changes, page headers, slide numbers, and what is hidden. As ordinary text, they
reach the Markdown at the place where they belong.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy

from lxml import etree
from lxml.builder import ElementMaker
from lxml.etree import Element

from sika.documents import markdown, pages
from sika.documents.package import Package, attribute, paragraphs_text
from sika.documents.worksheets import HIDDEN_COLUMN, HIDDEN_ROW

_HIDDEN = "hidden slide"
_MAX_COLUMNS = 16_384
_KEEP_SPACES = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}
_SUPERSCRIPTS = str.maketrans("0123456789+-\N{MINUS SIGN}", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
# What these fonts show for a character's code. Others are named as left out.
_SYMBOLS = {
    "Symbol": dict(zip(b"abgdelmpstwDSW\xa3\xb0\xb1\xb3\xb4\xb9", "αβγδελμπστωΔΣΩ≤°±≥×≠", strict=True)),  # noqa: RUF001
    "Wingdings": dict(zip(b"o\xa8\xfb\xfc\xfd\xfe", "☐☐✗✓☒☑", strict=True)),
}


def annotate_docx(package: Package) -> None:
    part = package.main_part()
    document = package.tree(part)
    w = ElementMaker(namespace=etree.QName(document).namespace)
    comments = {
        attribute(comment, "id"): markdown.comment(attribute(comment, "author"), paragraphs_text(comment))
        for tree in package.related(part, "comments")
        for comment in tree.iterfind("{*}comment")
    }
    for reference in list(document.iter("{*}commentReference")):
        if text := comments.pop(attribute(reference, "id"), None):
            reference.addnext(w.t(f" {text}", _KEEP_SPACES))
    _spell_out_characters(document, w)
    _mark_changes(document, w)
    margins = (
        f"[Page {kind}: {text}]"
        for kind in ("header", "footer")
        for tree in package.related(part, kind)
        if (text := paragraphs_text(tree))
    )
    for body in document.iterfind("{*}body"):
        body.extend(w.p(w.r(w.t(text))) for text in [*comments.values(), *dict.fromkeys(margins)])
    for styles in package.related(part, "styles"):
        _number_by_style(document, styles)


def _spell_out_characters(document: Element, w: ElementMaker) -> None:
    """Turn symbols, fixed hyphens and exponents into text. Otherwise 10⁶ μg would read as 106 g."""
    for hyphen in list(document.iter("{*}noBreakHyphen")):
        hyphen.addnext(w.t("-"))
    for symbol in list(document.iter("{*}sym")):
        font, code = attribute(symbol, "font") or "", int(attribute(symbol, "char") or "0", 16) % 256
        symbol.addnext(w.t(_SYMBOLS.get(font, {}).get(code, f"[{font} character]")))
    for run in document.iter("{*}r"):
        if attribute(run.find("{*}rPr/{*}vertAlign"), "val") == "superscript":
            for text in run.iterfind("{*}t"):
                text.text = (text.text or "").translate(_SUPERSCRIPTS)


def _mark_changes(document: Element, w: ElementMaker) -> None:
    """Mark tracked changes, which nobody has agreed to yet, and hidden text."""

    def run(text: str) -> Element:
        return w.r(w.t(text, _KEEP_SPACES))

    for change in list(document.iter("{*}del", "{*}moveFrom")):
        if words := "".join(text.text or "" for text in change.iter("{*}delText", "{*}t")):
            change.addnext(run(f"[Deleted: {words}]"))
    marked = [(change, "Inserted") for change in document.iter("{*}ins", "{*}moveTo")]
    for hidden in document.iter("{*}r"):
        mark = hidden.find("{*}rPr/{*}vanish")
        if mark is not None and attribute(mark, "val") not in ("0", "false"):
            marked.append((hidden, "Hidden"))
    for element, label in marked:
        if element.find(".//{*}t") is not None:
            element.addprevious(run(f"[{label}: "))
            element.addnext(run("]"))


def _number_by_style(document: Element, styles: Element) -> None:
    """Copy a style's list level to its paragraphs. anydoc can miss it, and count section 1.1 as section 2."""
    numbering = {
        attribute(style, "styleId"): found
        for style in styles.iterfind("{*}style")
        if (found := style.find("{*}pPr/{*}numPr")) is not None and len(found) > 1
    }
    for properties in list(document.iter("{*}pPr")):
        inherited = numbering.get(attribute(properties.find("{*}pStyle"), "val"))
        if inherited is not None and properties.find("{*}numPr") is None:
            properties.append(deepcopy(inherited))


def annotate_pptx(package: Package) -> None:
    part = package.main_part()
    slides = {link.id: link.part for link in package.relationships(part)}
    authors = {
        author.get("id"): author.get("name")
        for tree in package.related(part, "commentAuthors", "authors")
        for author in tree
    }
    for number, entry in enumerate(package.tree(part).iterfind("{*}sldIdLst/{*}sldId"), start=1):
        if not (name := slides.get(attribute(entry, "id") or "")):
            continue
        slide = package.tree(name)
        for shapes in slide.iterfind("{*}cSld/{*}spTree"):
            remark = _HIDDEN if slide.get("show") in ("0", "false") else None
            shapes.insert(0, _text_shape(slide, pages.mark(number, remark)))
            for chart in package.related(name, "chart", "chartEx"):
                if chart.find(".//{*}cat") is None:  # anydoc reads only charts that have categories.
                    shapes.append(_text_shape(slide, markdown.chart(paragraphs_text(chart))))
            for tree in package.related(name, "comments"):
                for comment in tree.iter("{*}cm", "{*}reply"):
                    bodies = map(paragraphs_text, comment.iterfind("{*}txBody"))
                    text = comment.findtext("{*}text") or " ".join(bodies)
                    shapes.append(
                        _text_shape(slide, markdown.comment(authors.get(comment.get("authorId")), text))
                    )


def _text_shape(slide: Element, text: str) -> Element:
    namespace = etree.QName(slide).namespace or ""
    p = ElementMaker(namespace=namespace)
    a = ElementMaker(namespace=namespace.replace("presentationml", "drawingml"))
    shape: Element = p.sp(p.txBody(a.p(a.r(a.t(text)))))
    return shape


def annotate_opendocument(package: Package) -> None:
    content = package.tree("content.xml")
    text = ElementMaker(namespace="urn:oasis:names:tc:opendocument:xmlns:text:1.0")
    draw = ElementMaker(namespace="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0")
    for annotation in list(content.iter("{*}annotation")):
        words = _opendocument_text(annotation)
        parent = annotation.getparent()
        if not words or parent is None:  # MathML has an element of this name too.
            continue
        comment = markdown.comment(annotation.findtext("{*}creator"), words)
        annotation.clear(keep_tail=True)
        match etree.QName(parent).localname:
            case "table-cell":
                parent.append(text.p(comment))
            case "page":
                parent.append(draw.frame(draw("text-box", text.p(comment))))
            case _:
                annotation.addprevious(text.span(f" {comment} "))
    for number, slide in enumerate(content.iterfind("{*}body/{*}presentation/{*}page"), start=1):
        as_title = {
            "{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}class": "title"
        }  # so it comes first
        slide.insert(0, draw.frame(draw("text-box", text.p(pages.mark(number))), as_title))
    _mark_hidden_cells(content, text)
    for body in content.iterfind("{*}body/{*}text"):
        body.extend(text.p(remark) for remark in dict.fromkeys(_around_odt_text(package, body)))


def _around_odt_text(package: Package, body: Element) -> Iterator[str]:
    if body.find("{*}tracked-changes/{*}changed-region") is not None:
        yield "[The document has tracked changes, which are shown here as if they were accepted.]"
    if "styles.xml" in package.archive.namelist():
        for margin in package.tree("styles.xml").iterfind("{*}master-styles/{*}master-page/*"):
            if words := _opendocument_text(margin):
                yield f"[Page {etree.QName(margin).localname}: {words}]"


def _opendocument_text(element: Element) -> str:
    return " ".join("".join(p.itertext()) for p in element.iter("{*}p")).strip()


def _mark_hidden_cells(content: Element, text: ElementMaker) -> None:
    hidden_styles = {
        attribute(style, "name")
        for style in content.iterfind("{*}automatic-styles/{*}style")
        if attribute(style.find("{*}table-properties"), "display") == "false"
    }
    for table in content.iterfind("{*}body/{*}spreadsheet/{*}table"):
        if attribute(table, "style-name") in hidden_styles:
            table.set(f"{{{etree.QName(table).namespace}}}name", f"{attribute(table, 'name')} (hidden)")
        for row in table.iter("{*}table-row"):
            if attribute(row, "visibility") in ("collapse", "filter"):
                for paragraph in row.findall("{*}table-cell/{*}p")[-1:]:
                    paragraph.addnext(text.p(HIDDEN_ROW))
        for cell in _tops_of_hidden_columns(table):
            cell.append(text.p(HIDDEN_COLUMN))


def _tops_of_hidden_columns(table: Element) -> Iterator[Element]:
    """Yield the first filled cell of each hidden column."""
    hidden = {
        number
        for numbers, column in _with_column_numbers(table.iter("{*}table-column"))
        if attribute(column, "visibility") in ("collapse", "filter")
        for number in numbers[:_MAX_COLUMNS]
    }
    for row in table.iter("{*}table-row") if hidden else ():
        for numbers, cell in _with_column_numbers(row):
            if numbers.start in hidden and cell.find("{*}p") is not None:
                hidden.remove(numbers.start)
                yield cell


def _with_column_numbers(elements: Iterable[Element]) -> Iterator[tuple[range, Element]]:
    """Pair columns or cells with the places that they stand for, since equal neighbours are stored once."""
    numbers = range(0)
    for element in elements:
        numbers = range(numbers.stop, numbers.stop + int(attribute(element, "number-columns-repeated") or 1))
        yield numbers, element
