# A scheduler that is already running. Its workers need hdscale installed, and must see the stores at the same paths.
kind: scheduler
address: tcp://127.0.0.1:8786  # or instead, scheduler_file: scheduler.json
timeout: 30  # seconds to wait for the scheduler
