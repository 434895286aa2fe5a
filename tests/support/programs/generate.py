"""Greedy decoding with a small GPT-2 of random weights. It knows nothing of tracing."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(n_layer=2, initializer_range=0.2)).to(sys.argv[1]).eval()
prompt = torch.arange(8, device=sys.argv[1])[None]
print(model.generate(prompt, min_new_tokens=12, max_new_tokens=12, do_sample=False).tolist())
