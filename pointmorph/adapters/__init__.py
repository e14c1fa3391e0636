"""Pipelines inside other frameworks. A framework is imported only by its own adapter."""
