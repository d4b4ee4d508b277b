"""Read Hadoop and Spark logs, and sar and Xen recordings, as rows of the runs table.

`importing.import_runs` is the entry point. It works in three steps:

1. `sources` lists the files and asks the history servers.
2. `formats` unpacks each file, recognises its format, and calls the reader of that format.
3. `log_set` combines the files that belong to one run, and `recording_join` adds the machines' CPU time.

`records` has the types that pass between the steps. `xen_pool` and `xen_watch` record a live Xen pool.
"""
