# Worker processes on this machine, listening on loopback only. hdscale starts and closes them.
kind: local
workers: 2
threads: 1  # for each worker
memory: auto  # for each worker, such as 4GiB; auto divides the machine's memory among them
