"""A transformers Trainer with random weights and a slow loader. It knows nothing of tracing."""

import sys

from slow_data import SlowData
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_layer=1, n_embd=64, n_head=2))
arguments = TrainingArguments(
    "out", num_train_epochs=1, per_device_train_batch_size=16, use_cpu=sys.argv[1] == "cpu"
)
Trainer(model, arguments, train_dataset=SlowData()).train()
