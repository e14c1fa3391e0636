"""Apart from the exporters, so that catching their error does not import torch."""


class ExportError(RuntimeError):
    """A pipeline could not be exported, or its graph gave other results."""
