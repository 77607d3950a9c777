# All three analyses on simulated data:  hdscale run pipelines/quickstart.yaml
parameters:
  folder: quickstart
state: ${folder}/state

steps:
  votes:
    run: simulate ising
    samples: 3000
    nodes: 200
    out: ${folder}/votes.zarr
  graph:
    run: graph
    data: ${votes}
    out: ${folder}/graph.zarr
  graph-page:
    run: report
    fit: ${graph}
    out: ${folder}/graph.html

  ratings:
    run: simulate ratings
    rows: 4000
    columns: 600
    entries: 300000
    out: ${folder}/ratings.zarr
    held_out_to: ${folder}/held-out.zarr
  model:
    run: complete
    data: ${ratings}
    out: ${folder}/model.zarr
  error:
    run: evaluate
    fit: ${model}
    data: ${ratings.held_out_to}

  corrupted:
    run: simulate low-rank-sparse
    rows: 2000
    columns: 400
    rank: 5
    out: ${folder}/corrupted.zarr
  split:
    run: decompose
    data: ${corrupted}
    exact: true
    out: ${folder}/split.zarr
