"""The inference server: the Open Inference Protocol over HTTP."""
