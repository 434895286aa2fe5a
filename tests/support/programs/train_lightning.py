"""A Lightning script with a slow loader. It knows nothing of tracing."""

import sys

import lightning
import torch
from slow_data import SlowData


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Embedding(512, 64), torch.nn.Linear(64, 512))

    def training_step(self, batch, index):
        logits = self.layers(batch["input_ids"])
        return torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch["labels"])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


trainer = lightning.Trainer(accelerator=sys.argv[1], devices=1, max_epochs=1, logger=False)
trainer.fit(Model(), torch.utils.data.DataLoader(SlowData(), batch_size=16))
