"""The peers' side of `harness.peer`."""

import sys
from pathlib import Path

import numpy as np


def serve(*tasks):
    name, folder = sys.argv[1], Path(sys.argv[2])
    inputs = {}
    for file in folder.glob("*.in"):
        array = np.fromfile(file).reshape([int(size) for size in file.with_suffix(".shape").read_text().split()])
        inputs[file.stem] = array.item() if array.shape == (1,) else array
    for key, value in {task.__name__: task for task in tasks}[name](**inputs).items():
        np.asarray(value, float).tofile(folder / f"{key}.out")
