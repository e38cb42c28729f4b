"""Serves a recommender's 18 small embedding tables in one request. It needs a running daemon."""

import numpy as np

import lutd

FEATURES, WIDTH, USERS, LONGEST_BAG = 18, 16, 256, 12

rng = np.random.default_rng(0)
tables = {
    f"feature{number}": rng.standard_normal((rng.integers(10, 2000), WIDTH), np.float32)
    for number in range(FEATURES)
}

# Each user has some ids for each feature, or none, and -1 fills the rest of the bag.
bags = {}
for name, table in tables.items():
    ids = rng.integers(len(table), size=(USERS, LONGEST_BAG), dtype=np.int32)
    lengths = rng.integers(LONGEST_BAG + 1, size=(USERS, 1))
    bags[name] = np.where(np.arange(LONGEST_BAG) < lengths, ids, -1)

with lutd.Client() as client:
    # One transaction, so that no request sees half of one model and half of the next.
    client.update(lutd.Put(name, table) for name, table in tables.items())
    results = client.lookup(lutd.Pool(name, ids, skip_negative=True) for name, ids in bags.items())
features = np.hstack(results.arrays)

print(f"{FEATURES} tables gave {features.shape} features at generation {results.generation}")
