# Read handwritten words with a hidden Markov chain. The data are Kassel's and Taskar's.
#   python pipelines/handwriting_words.py letters.npz words
#   hdscale run pipelines/handwriting.yaml
parameters:
  words: words
  folder: handwriting
state: ${folder}/state

steps:
  chain:
    run: learn-chain
    data: ${words}/train_pixels.npy
    states: ${words}/train_letters.npy
    out: ${folder}/chain.zarr
  reading:
    run: infer
    model: ${chain}
    evidence: ${words}/test_pixels.npy
    task: map
    truth: ${words}/test_letters.npy
    out: ${folder}/reading.zarr
  good-enough:
    run: gate
    fit: ${reading}
    at_most: {error_rate: 0.33}
  letters:
    run: export
    fit: ${reading}
    out: ${folder}/letters.npy
