# A scheduler that is already running. Its workers need this release of hdscale, and must see the same stores.
kind: scheduler
address: tcp://127.0.0.1:8786  # or instead, scheduler_file: scheduler.json
timeout: 30  # seconds to wait for the scheduler
worker_timeout: 600  # seconds to wait for a first worker
# For a tls:// address:
# tls: {ca: ca.pem, cert: client.pem, key: client.key}
