seed: 7
rows: 20000
features: 12
rounds: 120
checkpoint_every: 20
# Real workunits leave this out, so that a host whose CUDA is broken fails instead of crawling.
allow_cpu: true
params:
  max_depth: 6
  eta: 0.1
