"""Reads a SKILL.md: YAML between two `---` lines, then Markdown."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from sika.config.parsing import shallow_yaml
from sika.documents import text
from sika.errors import SikaError
from sika.extensions.skills.requirements import Requirement, declared

FILE_NAME = "SKILL.md"
MAX_BYTES = 256 * 1024
MAX_DESCRIPTION = 1024
MAX_NAME = 64

_MAX_FRONT_MATTER = 16 * 1024
_PORTABLE_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_PARTS = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# People write prose here with no quotes. YAML would refuse its `: `, and drop what follows a ` #`.
_BARE_DESCRIPTION = re.compile(r"""^description:[ \t]+([^\s"'|>#].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)

Decoder = Callable[[bytes], str]


class BadSkillError(SikaError):
    pass


@dataclass(frozen=True)
class Manifest:
    """The content of a SKILL.md: the fields of its front matter, and the instructions in `body`."""

    name: str
    description: str
    license: str | None
    body: str
    requirements: frozenset[Requirement] = frozenset()


def is_manifest(file_name: str) -> bool:
    return file_name.lower() == FILE_NAME.lower()


def digest_of(content: bytes) -> str:
    """Return a digest of a SKILL.md. A recipient's consent is bound to it, so it has to resist forgery."""
    return hashlib.sha256(content).hexdigest()


def parse(content: bytes, decode: Decoder = text.decode) -> Manifest:
    """Parse a SKILL.md leniently, so that a skill written for another agent loads as it is."""
    if len(content) > MAX_BYTES:
        raise BadSkillError(
            f"larger than the limit of {MAX_BYTES} bytes; move details into other files"
        ).coded("skill_too_long")
    if not (parts := _PARTS.match("\n".join(text.lines(decode(content))))):
        raise BadSkillError(
            "line 1: expected `name:` and `description:` at the top, between two `---` lines"
        ).coded("skill_front_matter_missing")
    fields = _parse_front_matter(parts[2], first_line=parts[1].count("\n") + 2)
    name, description = _required(fields, "name"), _required(fields, "description")
    if len(name) > MAX_NAME or "/" in name:
        raise BadSkillError(f"name: use at most {MAX_NAME} characters, and no slash").coded(
            "skill_name_invalid"
        )
    license_name = fields["license"] if isinstance(fields.get("license"), str) else None
    return Manifest(
        name, description, license_name or None, parts[3].strip(), declared(fields.get("requires"))
    )


def parse_new(content: bytes) -> Manifest:
    """Parse a SKILL.md strictly, for a skill from the API, since its name becomes a folder's."""
    manifest = parse(content)
    if not _PORTABLE_NAME.fullmatch(manifest.name) or manifest.name == "custom":
        raise BadSkillError("name: use lowercase letters, digits and single hyphens, and not 'custom'").coded(
            "skill_name_invalid"
        )
    if len(manifest.description) > MAX_DESCRIPTION:
        raise BadSkillError(f"description: longer than {MAX_DESCRIPTION} characters").coded(
            "skill_description_too_long", limit=MAX_DESCRIPTION
        )
    return manifest


def _parse_front_matter(source: str, first_line: int) -> dict[str, Any]:
    if len(source) > _MAX_FRONT_MATTER:
        raise BadSkillError(
            f"the part between the `---` lines is longer than {_MAX_FRONT_MATTER} characters"
        ).coded("skill_front_matter_too_long", limit=_MAX_FRONT_MATTER)
    # Text that is pasted from a web page has no-break spaces.
    source = _BARE_DESCRIPTION.sub(_quoted, source.replace("\xa0", " "))
    try:
        fields = shallow_yaml(text_only=True).load(source)
    except MarkedYAMLError as error:
        problem = "YAML is indented with spaces, not tabs" if "'\\t'" in error.problem else error.problem
        raise _bad_line(first_line + error.problem_mark.line, problem) from None
    except ReaderError as error:
        line = first_line + source.count("\n", 0, error.position)
        raise _bad_line(line, "remove the control character") from None
    except Exception as error:
        raise BadSkillError(f"the part between the `---` lines is not YAML: {error}").coded(
            "skill_front_matter_missing"
        ) from None
    if not isinstance(fields, dict):
        raise BadSkillError(f"line {first_line}: expected `name: ...` and `description: ...`").coded(
            "skill_front_matter_missing"
        )
    return fields


def _bad_line(line: int, problem: str) -> BadSkillError:
    return BadSkillError(f"line {line}: {problem}").coded("skill_line_invalid", line=line)


def _quoted(found: re.Match[str]) -> str:
    return "description: '{}'".format(found[1].replace("'", "''"))


def _required(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key), str) or not value.strip():
        raise BadSkillError(f"{key}: give it as text, between the `---` lines").coded(
            "skill_key_missing", key=key
        )
    return " ".join(value.encode(errors="replace").decode().split())
