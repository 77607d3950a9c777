# A video's background and foreground:  hdscale run pipelines/video.yaml --set video=escalator.avi
parameters:
  video:
  folder: background
state: ${folder}/state
memory_limit: 2GiB

steps:
  frames:
    run: ingest
    source: ${video}
    out: ${folder}/frames.zarr
  split:
    run: decompose
    data: ${frames}
    out: ${folder}/split.zarr
  background:
    run: export
    fit: ${split}
    part: background
    out: ${folder}/background.mp4
  foreground:
    run: export
    fit: ${split}
    part: foreground
    out: ${folder}/foreground.mp4
  page:
    run: report
    fit: ${split}
    out: ${folder}/split.html
