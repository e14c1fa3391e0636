"""The shipped comparisons, each a YAML file in this folder."""

from pathlib import Path

from ....engine.catalogue import Catalogue

PLANS = Catalogue(Path(__file__).parent, "plan")
