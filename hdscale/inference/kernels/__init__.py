"""The compiled loops of belief propagation, and those that draw samples.

`messages` describes the arrays that the message-passing kernels share, and computes one message. The order of the
messages is up to `trees` (exact) or `loopy` (graphs with cycles). `parity` is a faster special case for parity checks.

A *case* is one set of evidence for the model. The same source runs on one case, or on 16 at once with one in each lane
of a vector (see `hdscale.jit.pointers`). So a choice that depends on the case is written with `where`, not with `if`,
and counts and states that differ between cases are held as floats.
"""
