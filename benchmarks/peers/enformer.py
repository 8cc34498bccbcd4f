"""Save a full-size Enformer with random weights, and time its plain passes on two sequences."""

import sys
import time
from pathlib import Path

import enformer_pytorch
import numpy as np
import torch

folder = Path(sys.argv[1])
torch.manual_seed(0)
torch.set_num_threads(1)
network = enformer_pytorch.Enformer.from_hparams(use_tf_gamma=True).eval().requires_grad_(False)
for name, values in network.named_parameters():
    if "to_out.weight" in name:  # they start at zero, which would hide attention
        values.normal_(0, 0.01)
    elif name.startswith(("stem", "conv_tower")) and values.dim() == 3:  # as they start, a variant's effect dies out
        values.mul_(2.2)
network.save_pretrained(folder / "model", safe_serialization=False)
predictions = []
for sequence in np.load(folder / "sequences.npy"):
    started = time.process_time()
    predictions.append(network(torch.tensor(sequence).long()[None], head="human")[0].numpy())
    print("RESULT", time.process_time() - started)
np.save(folder / "plain.npy", predictions)
