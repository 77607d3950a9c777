# 100 million simulated ratings in the shape of the Netflix Prize, within 1 GiB of memory and about 1 GB of disk.
#   hdscale run pipelines/netflix.yaml
# For the real files, replace the first step by one with `run: ingest` and `source: combined_data_*.txt`.
parameters:
  users: 480189
  films: 17770
  entries: 100000000
  folder: netflix
state: ${folder}/state
memory_limit: 1GiB

steps:
  ratings:
    run: simulate ratings
    rows: ${users}
    columns: ${films}
    entries: ${entries}
    rank: 20
    held_out: 0.01
    out: ${folder}/ratings.zarr
    held_out_to: ${folder}/probe.zarr
  model:
    run: complete
    data: ${ratings}
    max_rank: 48
    out: ${folder}/model.zarr
  error:
    run: evaluate
    fit: ${model}
    data: ${ratings.held_out_to}
  top:
    run: recommend
    fit: ${model}
    out: ${folder}/top.parquet
