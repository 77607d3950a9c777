# Who votes with whom in the US Senate. The data are Voteview's (Lewis, Poole, Rosenthal and others).
#   hdscale run pipelines/senate.yaml --set congress=116
#   hdscale run pipelines/senate.yaml --set source=FOLDER    (one that holds votes/ and members/)
#   hdscale run pipelines/senate.yaml --set votes=S109_votes.csv --set members=S109_members.csv
parameters:
  congress: 109
  source: https://voteview.com/static/data/out
  votes: ${source}/votes/S${congress:03}_votes.csv
  members: ${source}/members/S${congress:03}_members.csv
  folder: senate-${congress}
state: ${folder}/state

steps:
  roll-calls:
    run: ingest
    source: ${votes}
    members: ${members}
    out: ${folder}/votes.zarr
  network:
    run: graph
    data: ${roll-calls}
    out: ${folder}/network.zarr
  edges:
    run: export
    fit: ${network}
    out: ${folder}/edges.csv
  page:
    run: report
    fit: ${network}
    out: ${folder}/network.html
