"""The papers' training recipes, each a YAML file in this folder."""

from pathlib import Path

from ...engine.catalogue import Catalogue

_RECIPES = Catalogue(Path(__file__).parent, "recipe")
recipe_names, find_config = _RECIPES.names, _RECIPES.find
