# Workers as PBS jobs. Needs the jobqueue extra. It takes the same keys as slurm.yaml.
kind: pbs
workers: 4
threads: 8
memory: 16GiB
walltime: 04:00:00
worker_timeout: 3600
queue:
account:
