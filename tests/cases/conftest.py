# Some suites are pytest projects. Their tests are for the audit to run, not for us.
collect_ignore = ["harnesses", "signs", "tracing"]
