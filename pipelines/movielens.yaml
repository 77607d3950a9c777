# Ten films for each user of MovieLens. The data are GroupLens's; read their terms in the download's README.
#   hdscale run pipelines/movielens.yaml --set dataset=ml-32m
#   hdscale run pipelines/movielens.yaml --set ratings=ratings.csv
parameters:
  dataset: ml-latest-small
  ratings: https://files.grouplens.org/datasets/movielens/${dataset}.zip
  folder: ${dataset}-model
state: ${folder}/state

steps:
  store:
    run: ingest
    source: ${ratings}
    out: ${folder}/ratings.zarr
  model:
    run: complete
    data: ${store}
    out: ${folder}/model.zarr
  top:
    run: recommend
    fit: ${model}
    k: 10
    out: ${folder}/top.csv
  page:
    run: report
    fit: ${model}
    out: ${folder}/model.html
