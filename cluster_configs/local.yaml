# Worker processes on this machine, listening on loopback only. hdscale starts and closes them.
kind: local
workers: 2
threads: 1
memory: auto  # for each worker, such as 4GiB
