seed: 7
updates: 30
steps_per_update: 2048
checkpoint_every: 5
learning_rate: 0.003
# Real workunits leave this out, so that a host whose CUDA is broken fails instead of crawling.
allow_cpu: true
