"""The plan's format as a JSON Schema. `readout schema` prints it, and plan.schema.json beside this file is a copy."""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from readout.plan.base import Place, Table
from readout.plan.schema import Plan

Node = dict[str, Any]


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and a key needs no title."""

    def nullable_schema(self, schema: Any) -> Node:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Node:
        if schema.get("default") in (None, ""):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Node:
        # pydantic could read the docstrings itself, but would do so on every import, which doubles its time.
        node, table = super().model_schema(schema), schema["cls"]
        for name, description in _docstrings(table).items():
            node["properties"][table.model_fields[name].alias or name]["description"] = description
        # pydantic words the size of a table with a validator as it would a string's.
        for key in (it for it in node["properties"].values() if it.get("type") == "object"):
            key |= {f"{end}Properties": key.pop(f"{end}Length") for end in ("min", "max") if f"{end}Length" in key}
        return node


def _docstrings(table: type) -> dict[str, str]:
    """Of each key, the table's own or inherited."""
    found = {}
    for level in (it for it in reversed(table.__mro__) if issubclass(it, Table)):
        (definition,) = ast.parse(inspect.getsource(level)).body
        for statements in pairwise(ast.iter_child_nodes(definition)):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


@cache
def json_schema() -> Node:
    return {"$schema": _ForToml.schema_dialect} | Plan.model_json_schema(schema_generator=_ForToml)


def schema_text() -> str:
    return json.dumps(json_schema(), indent=1) + "\n"


def _tables(node: Node) -> Iterator[Node]:
    if "$ref" in node:
        yield json_schema()["$defs"][node["$ref"].rpartition("/")[2]]
    for inner in [*node.get("anyOf", []), *node.get("oneOf", []), *([node["items"]] if "items" in node else [])]:
        yield from _tables(inner)
    yield node


def keys_at(place: Place) -> list[str]:
    """The keys that the table at this place may have."""
    nodes = [json_schema()]
    for key in (key for key in place if isinstance(key, str)):
        inner = [node.get("properties", {}).get(key) or node.get("additionalProperties") for node in nodes]
        nodes = [table for node in inner if isinstance(node, dict) for table in _tables(node)]
    return [key for node in nodes for key in node.get("properties", {})]
