"""One step of this loop was never ported to the GPU. Run it under `fhelium-trace run`."""

import numpy as np
import torch

weights = torch.randn(2048, 2048, device="cuda")
state = torch.randn(2048, 2048, device="cuda")
for _ in range(200):
    state = torch.tanh(state @ weights)
    clipped = np.clip(state.cpu().numpy(), -0.5, 0.5)
    state = torch.from_numpy(clipped).cuda()
print(state.mean().item())
