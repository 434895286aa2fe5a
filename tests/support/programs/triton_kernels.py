"""Triton kernels, with a helper and with autotuning. It knows nothing of tracing."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def twice(value):
    return 2 * value


@triton.jit
def double(pointer, BLOCK: tl.constexpr):
    places = pointer + tl.arange(0, BLOCK)
    tl.store(places, twice(tl.load(places)))


@triton.autotune([triton.Config({"BLOCK": 8})], key=[])
@triton.jit
def increment(pointer, BLOCK: tl.constexpr):
    places = pointer + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) + 1)


x = torch.ones(8, device=sys.argv[1])
for _ in range(5):
    double[(1,)](x, 8)
    increment[lambda meta: (1,)](x)
print(x.tolist())
