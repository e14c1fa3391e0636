"""Labelled data sets, recognised from their folders."""
