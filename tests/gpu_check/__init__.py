"""`make gpu-check`: all that can only be shown on a GPU, in one report. None of it needs pytest."""
