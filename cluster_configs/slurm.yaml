# Workers as Slurm jobs, which hdscale submits, replaces if they are killed, and cancels. Needs the jobqueue extra.
kind: slurm
workers: 4  # the number of jobs
threads: 8  # for each job
memory: 16GiB  # for each job
walltime: 04:00:00
worker_timeout: 3600  # seconds that the first job may wait in the queue
queue:  # the partition
account:
interface:  # the network to use, such as ib0; or instead, host: the address at which nodes reach this machine
scratch:  # a folder on each node's own disk, for temporary files
logs: hdscale-logs  # the folder for the jobs' output
shared: .  # a folder that the nodes see, for the run's TLS keys
prologue: []  # shell commands to run before each worker starts, such as "module load python"
directives: []  # more sbatch options, such as "--constraint=avx512"
