"""YAML for configuration: safe types only, no repeated keys, and bounded in size and depth."""

from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 1_000_000
MAX_DEPTH = 64
MAX_NODES = 20_000


class _Loader(yaml.SafeLoader):
    """Counts an alias as the nodes that it stands for, so a small file cannot describe a huge pipeline."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.depth = 0
        self.nodes = 0
        self.sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        alias, before = self.check_event(yaml.AliasEvent), self.nodes
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias with no size yet lies inside its own anchor, and would never end.
        self.nodes += self.sizes.get(id(node), MAX_NODES) if alias else 1
        self.sizes.setdefault(id(node), self.nodes - before)
        if self.nodes > MAX_NODES:
            raise ValueError(f"holds more than {MAX_NODES:,} values")
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: the key {key.value!r} appears twice")
            seen.add(str(key.value))
        return node


def parse_yaml(path: Path) -> Any:
    """The data in a YAML file. Raises ValueError if it is malformed or past a limit."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES:,} bytes, so not a pipeline file")
    try:
        return yaml.load(content, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {error}") from None
