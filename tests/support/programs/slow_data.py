"""A dataset whose items take 2 ms each, as if they came from a slow disk."""

import time

import torch


class SlowData(torch.utils.data.Dataset):
    def __len__(self):
        return 480

    def __getitem__(self, index):
        time.sleep(0.002)
        tokens = torch.arange(index, index + 32)
        return {"input_ids": tokens, "labels": tokens}
