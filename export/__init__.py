"""Pipelines as self-contained ONNX, TorchScript and `.pt2` files, and runners for those files."""
