"""The pipelines that ship with pointmorph, each a YAML file in this folder."""

from pathlib import Path

from ..catalogue import Catalogue

_PRESETS = Catalogue(Path(__file__).parent, "preset")
preset_names, find_pipeline = _PRESETS.names, _PRESETS.find
