"""Numbers that the primitives' definitions and their kernels share. Changing one changes results.

TorchScript cannot read a global number but can read a module's attribute, so scripted code writes
`constants.PRIME`.
"""

PRIME = 2**31 - 1
"""Random bits lie in [0, PRIME)."""

WORD = 2**31

# A seed's residues by three primes just under 2**30 identify it among all int64 values. Each key is a
# residue spread by a multiplier and moved off zero: (modulus, multiplier, offset).
# The stream moves the second key along in steps.
KEY_0 = (1073741789, 663608943, 152033345)
KEY_1 = (1073741783, 786033571, 771209591)
KEY_2 = (1073741741, 693372379, 253476047)
STREAM_STEP = 444758509

# The counter advances in long strides. With steps of 1, high-order differences of the words show a pattern.
COUNTER_PERIOD = 2**30
COUNTER_STEP = 663608943

LATTICE = 1327220129
"""Near WORD over the golden ratio, so the pairs (x, x * LATTICE mod WORD) cover their square evenly."""

# Operators number their own streams from 0.
GATE_STREAM = -1
SPLIT_STREAM = -2

GRID = 2**14
"""Cells along the longest side of a cloud's bounding box. Squared distances then fit in an int32."""

SMALLEST_SQUARE = 1e-30
"""A cloud or vector whose squared size is below this counts as having no size."""
