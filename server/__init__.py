"""The inference server, which speaks the Open Inference Protocol over HTTP, and its client.

A request passes through `connection` (time-outs), `access` (the key), `exchange` (its bytes), `protocol` or `plain`
(its tensors), `inference` (its limits) and `batching` to one of the `models` in the `repository`.
"""
