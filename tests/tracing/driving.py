"""Short ways to run traced commands."""

from probes.tracing.looks import join_phases


def run_traced(driver, script, **options):
    return driver.machine.run(driver.command(script, **options)._replace(trace=True))


def looks_of(done):
    assert done.trace.is_complete, done.trace.why_incomplete
    return join_phases([("test", done.trace)]).looks()


def names_of(done):
    return {look.name for look in looks_of(done)}
