"""A YAML reader that stops at once where a file is nested too deep."""

from ruamel.yaml import YAML
from ruamel.yaml.scanner import RoundTripScanner, Scanner, ScannerError

MAX_DEPTH = 32


class _Shallow(Scanner):
    """`YAML.max_depth` comes too late: the scanner looks far ahead, at a cost that grows with the depth."""

    def fetch_more_tokens(self) -> None:
        super().fetch_more_tokens()
        if len(self.indents) + self.flow_level > MAX_DEPTH:
            raise ScannerError(
                None, None, f"nested more than {MAX_DEPTH} levels deep", self.reader.get_mark()
            )


class _ShallowRoundTrip(_Shallow, RoundTripScanner):
    pass


def shallow_yaml(*, text_only: bool = False) -> YAML:
    """With `text_only`, every scalar is a string and no value remembers its line."""
    yaml = YAML(typ="base" if text_only else "rt", pure=True)
    yaml.Scanner = _Shallow if text_only else _ShallowRoundTrip
    return yaml
