"""Runs a job's tasks on threads or on a cluster, within a memory limit, and saves its work as it goes.

A public function opens a `Runtime` with `running.choose_runtime`. The process that calls it is the *driver*. The
runtime runs tasks on local threads or on a cluster's workers, and carries the job's memory `budget` and its
`checkpoint`. Solvers pass over their data through `blocks`, and iterative ones resume through a `journal`.
"""
