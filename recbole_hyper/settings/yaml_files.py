"""Read YAML, as data alone and within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.settings.version_1 import versioned

_MAX_FILE_BYTES = 2**20
_MAX_DEPTH = 30
_MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as RecBole and YAML 1.2 do. An alias counts as all that it stands for."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[int, tuple[int, int]] = {}
        self._deepest = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, before, deepest = self.check_event(yaml.AliasEvent), self._values, self._deepest
        self._depth = self._deepest = self._depth + 1
        self._require_within_limits()
        node = super().compose_node(parent, index)
        if is_alias:  # one that is not measured yet stands for a node that holds it
            values, height = self._sizes.get(id(node), (_MAX_VALUES, _MAX_DEPTH))
            self._values, self._deepest = before + values, self._depth + height
        else:
            self._values += 1
            self._sizes[id(node)] = self._values - before, self._deepest - self._depth
        self._require_within_limits()
        self._depth, self._deepest = self._depth - 1, max(deepest, self._deepest)
        return node

    def _require_within_limits(self) -> None:
        if self._deepest > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise UserError(
                f"Settings may nest {_MAX_DEPTH} deep and hold {_MAX_VALUES:,} values, aliases included."
            )


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
# A date stays text until its setting reads it, so that a wrong one gets that setting's message.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(text: str) -> Any:
    # The scanner looks ahead along a line before any node is built, at a cost that grows with the nesting.
    if re.search(rf"(?:[\[{{]\s*){{{_MAX_DEPTH + 1}}}", text):
        raise UserError(f"Settings may nest {_MAX_DEPTH} deep.")
    return yaml.load(text, _Loader)


def parse_value(text: str) -> Any:
    """The text as YAML if it is that, and else as it is, as for an interval such as [5,inf)."""
    try:
        return parse_yaml(text)
    except yaml.YAMLError:
        return text


def read_yaml(path: str | Path) -> dict[str, Any]:
    """One file's settings."""
    path = Path(path).expanduser()
    if not path.is_file():
        hint = did_you_mean(str(path), map(str, path.parent.glob("*.y*ml")))
        raise UserError(f"There is no config file {path}.{hint}")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a config file. Is it a data file?")
    try:
        # Text copied from a web page brings no-break spaces.
        values = parse_yaml(path.read_text(encoding="utf-8-sig").replace("\u00a0", " "))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = 'Indent with spaces, and put intervals such as "[5,inf)" in quotes.'
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no settings. Write one `key: value` on each line.")
    return versioned(values)
