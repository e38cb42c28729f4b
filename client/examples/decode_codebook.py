"""Decodes a matrix that was quantised to a 65,536x8 float16 codebook. It needs a running daemon."""

import numpy as np

import lutd

rng = np.random.default_rng(0)
codebook = rng.standard_normal((65_536, 8)).astype(np.float16)
# Each 16-bit code stands for 8 weights in a row: 2 bits a weight.
codes = rng.integers(len(codebook), size=(2048, 256), dtype=np.uint16)

with lutd.Client() as client:
    client.put("codebook", codebook)
    weights = client["codebook"][codes].reshape(len(codes), -1)
    placement = client.list().tables["codebook"].placement

print(f"{codes.size:,} codes gave {weights.shape} {weights.dtype} weights; placement: {placement}")
