"""Clouds, random draws, operators, their kernels, pipelines and files.

Importing this package loads nothing, so its torch-free modules stay cheap to use.
"""
