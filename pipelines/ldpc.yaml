# Send random codewords through Gaussian noise, decode them, and count the errors.
#   hdscale run pipelines/ldpc.yaml --set checks=MACKAY_4000_8000.alist
# For a code of rate R, the noise is sqrt(1 / (2 R)) * 10^(-Eb/N0 / 20): 0.75 is 2.5 dB at rate 1/2.
parameters:
  checks:
  noise: 0.75
  frames: 1000
  folder: ldpc
state: ${folder}/state

steps:
  code:
    run: code-model
    checks: ${checks}
    noise: ${noise}
    out: ${folder}/code.zarr
  received:
    run: simulate transmission
    model: ${code}
    frames: ${frames}
    truth_to: ${folder}/sent.zarr
    out: ${folder}/received.zarr
  decoded:
    run: infer
    model: ${code}
    evidence: ${received}
    task: map
    truth: ${received.truth_to}
    out: ${folder}/decoded.zarr
  no-errors:
    run: gate
    fit: ${decoded}
    at_most: {case_error_rate: 0}
  bits:
    run: export
    fit: ${decoded}
    out: ${folder}/bits.npy
  each-frame:
    run: export
    fit: ${decoded}
    part: rows
    out: ${folder}/frames.csv
