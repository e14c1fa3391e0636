"""Fused CPU kernels, one for each primitive, over NumPy arrays.

Each module pairs a Python function, which checks shapes and allocates, with the Numba loops that it calls.
"""
