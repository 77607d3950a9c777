"""Lay out letters.npz with a word in each row, holding out fold 0: handwriting_words.py letters.npz FOLDER"""

import sys
from pathlib import Path

import numpy as np


def words(path):
    """The pixels (word, letter, pixel) padded with NaN, the letters padded with -1, and each word's fold."""
    with np.load(path) as file:
        written = np.arange(file["word_length"].max()) < file["word_length"][:, None]
        pixels, letters = np.full((*written.shape, 128), np.nan, np.float32), np.full(written.shape, -1)
        pixels[written], letters[written] = file["pixels"], file["letter"]
        return pixels, letters, file["fold"]


if __name__ == "__main__":
    (pixels, letters, fold), folder = words(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for part, rows in (("train", fold != 0), ("test", fold == 0)):
        np.save(folder / f"{part}_pixels.npy", pixels[rows])
        np.save(folder / f"{part}_letters.npy", letters[rows])
