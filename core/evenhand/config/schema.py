"""A JSON Schema of experiment files, made from the installed components' own fields."""

import inspect
from itertools import product
from typing import Any, cast

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from evenhand.component import Component
from evenhand.config.docstrings import meaning_of
from evenhand.config.spec import Spec, Sweep
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack
from evenhand.contracts.backend import Backend
from evenhand.contracts.budget import Budget
from evenhand.contracts.dataset import Dataset
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.executor import Executor
from evenhand.contracts.judge import Judge
from evenhand.contracts.layer import Defense, Layer
from evenhand.host import Host, as_list
from evenhand.spending import ROLES


def experiment_schema(host: Host) -> dict[str, Any]:
    """It accepts every file that works, but leaves checks across keys to `plan` and `run`."""
    bases = (Admission, Attack, Backend, Dataset, Defense, Evaluation, Executor, Judge, Layer)
    kinds = {base: host.classes(base) for base in bases}
    models: list[type[BaseModel]] = [Spec, *bases]
    models += (cls for classes in kinds.values() for cls in classes.values())
    references, whole = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_AsInFiles,
    )
    definitions = whole["$defs"]

    def keys_of(cls: type[BaseModel]) -> dict[str, Any]:
        name = references[cls, "validation"]["$ref"].rpartition("/")[2]
        return cast("dict[str, Any]", definitions[name]["properties"])

    for target, layer in product(kinds[Backend].values(), kinds[Layer].values()):
        keys_of(target).update(keys_of(layer) | keys_of(target))
        keys_of(target).pop("layers", None)
    for base, classes in kinds.items():
        tables = {name: references[cls, "validation"] for name, cls in classes.items()}
        named = references[base, "validation"]["$ref"].rpartition("/")[2]
        definitions[named] = _one_of(base, tables, host.default_for(base.kind, base))
    spec = definitions.pop("Spec")
    limits = {
        name: {"type": ["number", "object"], "description": inspect.getdoc(cls) or ""}
        for name, cls in host.classes(Budget).items()
    }
    in_both = {
        "behaviors": {"anyOf": [{"type": "string"}, references[Dataset, "validation"]]},
        "budget": {
            "type": "object",
            "properties": limits | {"roles": _one_or_more({"enum": list(ROLES)})},
            "additionalProperties": False,
        },
    }
    evaluation = {"evaluation": _one_or_more(references[Evaluation, "validation"])}
    evaluation["executor"] = references[Executor, "validation"]
    for table, keys in ((spec, in_both | evaluation), (definitions["LearningPhase"], in_both)):
        for key, shape in keys.items():
            table["properties"][key] |= shape
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **spec,
        "title": "An evenhand experiment",
        "required": [],  # Flags can give any of them.
        "definitions": definitions,
    }


class _AsInFiles(GenerateJsonSchema):
    def emit_warning(self, kind: str, detail: str) -> None:
        """A default that is no JSON is just left out."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        cls = schema["cls"]
        if issubclass(cls, Component) and inspect.isabstract(cls):
            return {}  # Filled in once every class of its kind is known.
        table = super().model_schema(schema)
        options = table.get("properties", {})
        for option in options.keys() & cls.model_fields.keys():
            options[option].pop("title", None)
            options[option]["description"] = meaning_of(cls, option)
        if issubclass(cls, Component):
            options["use"] = {"type": "string"}
        # A sweep also takes attacks' options, and its own keys in upper case.
        return table | {"additionalProperties": cls is Sweep}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = self.generate_inner(schema["schema"])
        if schema["function"]["function"] is as_list:
            return _one_or_more(inner["items"])
        # What an option's own code converts may be of any type.
        return inner if schema["schema"]["type"] in ("model", "model-fields") else {}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}


def _one_of(base: type, tables: dict[str, Any], default: str | None) -> dict[str, Any]:
    """A component's name, or a table that is checked as the one its `use` names."""
    names = {"enum": list(tables)}
    cases = [
        {"if": {"properties": {"use": {"const": name}}, "required": ["use"]}, "then": table}
        for name, table in tables.items()
    ]
    unnamed = [table for name, table in tables.items() if base is Dataset or name == default]
    otherwise = {"anyOf": unnamed} if unnamed else {"required": ["use"]}
    cases.append({"if": {"required": ["use"]}, "else": otherwise})
    table = {"type": "object", "properties": {"use": names}, "allOf": cases}
    return {"anyOf": [names, table]}


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}
