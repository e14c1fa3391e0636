"""The inference server, which speaks the Open Inference Protocol over HTTP, and its client.

A request passes through `connection` (HTTP), `gateway` (the key and the route) and `inference`, which has it parsed
(`protocol` or `plain`), checked (`admission`) and computed (`batching`) by one of the `models` in the `repository`.
"""
