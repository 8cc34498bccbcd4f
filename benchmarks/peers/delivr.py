"""Usage: python delivr.py AUTHORS_FOLDER DATA.npz. Times the authors' three UK Biobank fits of one gene.

Prints, per fit, its CPU seconds and then the curve at the points ``grid``.
"""

import sys
import time

import numpy as np

sys.path.insert(0, sys.argv[1])
import wrappers

data = np.load(sys.argv[2])
for seed, batch_size in enumerate((2048, 1024, 512)):
    wrappers.tf.keras.utils.set_random_seed(seed)
    order = np.random.default_rng(seed).permutation(len(data["x"]))
    validation, training = np.split(order, [len(order) // 10])
    arrays = data["x"][training, None], data["y"][training], data["x"][validation, None], data["y"][validation]
    started = time.process_time()
    network = wrappers.create_stage2((1,), 1, l2=0)
    settings = {"learning_rate": 1e-5, "training_steps": 500, "decay_rate": 1, "patience": 15}
    wrappers.fit_stage2(network, *arrays, batch_size=batch_size, **settings)
    print("\nRESULT", time.process_time() - started, *network(data["grid"][:, None]).numpy().ravel())
