# A recommender that takes in yesterday's ratings, and is published only if it is no worse than the one in use.
# Files that come late are taken too. Those that fail the gate or are rolled back are set aside.
# The first run loads the history:  hdscale run pipelines/nightly.yaml --set ratings=history.csv
parameters:
  ratings: incoming/ratings-${date-1}.csv
  folder: recommender  # or a URL, such as s3://bucket/recommender
  tolerance: 0.01
state: ${folder}/state

steps:
  store:
    run: ingest
    source: ${ratings}
    append: true
    out: ${folder}/work/ratings.zarr
  model:
    run: complete
    data: ${store}
    warm_start: ${folder}/current/model.zarr
    out: ${folder}/work/model.zarr
  check:
    run: gate
    fit: ${model}
    no_worse_than: ${folder}/current/model.zarr
    tolerance: ${tolerance}
  top:
    run: recommend
    fit: ${model}
    k: 10
    out: ${folder}/work/top.parquet
    overwrite: true
  release:
    run: publish
    outputs:
      - ${model}
      - ${top}
    to: ${folder}
    keep: 3
