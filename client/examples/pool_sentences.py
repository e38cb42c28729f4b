"""Serves a real model's word embeddings in int8, and compares pooled sentences with float32.

    pip install huggingface_hub safetensors "tokenizers>=1"
    python pool_sentences.py

It needs a running daemon, and downloads the model's 91 MB from Hugging Face. A sentence's vector is
here the mean of its tokens' rows; the model's own layers are not run.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import lutd

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves the harbour at dawn.",
    "At sunrise, the boat sails out of the port.",
    "Knead the dough, and let it rise for an hour.",
    "Bread needs flour, water, yeast and an oven.",
    "The compiler warned about an unused variable.",
    "This program has a bug in its source code.",
    "Heavy rain and strong winds are expected tomorrow.",
    "The weather forecast promises a storm.",
]

words = load_file(hf_hub_download(MODEL, "model.safetensors"))["embeddings.word_embeddings.weight"]
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
bags = [tokenizer.encode(each, add_special_tokens=False, padding=None).ids for each in SENTENCES]

with lutd.Client() as client:
    client.put("words", words, quantize="int8")
    pooled = client.pool("words", bags, reduce="mean")
    packed = client.get("words").packed
assert packed is not None

exact = np.stack([words[bag].mean(axis=0) for bag in bags])
norms = np.linalg.norm(pooled, axis=1) * np.linalg.norm(exact, axis=1)
cosines = (pooled * exact).sum(axis=1) / norms
largest_error = abs(pooled - exact).max()

print(f"{words.shape} take {packed.nbytes / 1e6:.1f} MB, and {words.nbytes / 1e6:.1f} as float32")
print(f"The least cosine with float32 of {len(bags)} sentences is {cosines.min():.6f}")
print(f"The largest error is {largest_error:.1e}, among values of up to {abs(exact).max():.2f}")
