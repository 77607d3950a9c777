# Clean a binary and a grey-level picture, and find the depth in a stereo pair. All three are simulated.
#   hdscale run pipelines/grid.yaml
parameters:
  height: 120
  width: 160
  folder: grid
state: ${folder}/state

steps:
  binary-model:
    run: grid-model
    smoothness: 1.2
    flip: 0.2
    out: ${folder}/binary-model.zarr
  binary-seen:
    run: simulate picture
    model: ${binary-model}
    height: ${height}
    width: ${width}
    truth_to: ${folder}/binary-truth.zarr
    out: ${folder}/binary-seen.zarr
  binary:
    run: infer
    model: ${binary-model}
    evidence: ${binary-seen}
    task: map
    truth: ${binary-seen.truth_to}
    out: ${folder}/binary.zarr
  binary-picture:
    run: export
    fit: ${binary}
    out: ${folder}/binary.png

  grey-model:
    run: grid-model
    states: 16
    smoothness: 0.7
    truncation: 3
    noise: 2
    out: ${folder}/grey-model.zarr
  grey-seen:
    run: simulate picture
    model: ${grey-model}
    seed: 1
    height: ${height}
    width: ${width}
    truth_to: ${folder}/grey-truth.zarr
    out: ${folder}/grey-seen.zarr
  grey:
    run: infer
    model: ${grey-model}
    evidence: ${grey-seen}
    task: map
    truth: ${grey-seen.truth_to}
    out: ${folder}/grey.zarr
  grey-picture:
    run: export
    fit: ${grey}
    out: ${folder}/grey.png

  depth-model:
    run: grid-model
    states: 16
    smoothness: 12
    truncation: 2
    out: ${folder}/depth-model.zarr
  depth-seen:
    run: simulate stereo
    seed: 2
    height: ${height}
    width: ${width}
    truth_to: ${folder}/depth-truth.zarr
    out: ${folder}/depth-seen.zarr
  depth-costs:
    run: stereo-costs
    data: ${depth-seen}
    out: ${folder}/depth-costs.zarr
  depth:
    run: infer
    model: ${depth-model}
    costs: ${depth-costs}
    task: map
    truth: ${depth-seen.truth_to}
    out: ${folder}/depth.zarr
  depth-picture:
    run: export
    fit: ${depth}
    out: ${folder}/depth.png
