"""The server under wrk, beside a bare FastAPI echo and NVIDIA Triton. `make bench-serving` runs it."""
