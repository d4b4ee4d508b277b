"""Read Hadoop and Spark logs, and sar and Xen recordings, as rows of the runs table.

`importing` has the entry points, `import_runs` and `replay`. They work in three steps:

1. `formats` unpacks each file, recognises its format, and calls its reader. `servers` asks the history servers.
2. `log_set` combines the files that belong to one run.
3. `machine_cpu` adds the CPU time of the recorded machines.

`records` has the types that pass between the steps. `xen` records a live Xen pool.
"""
