"""Shapes for a black box: a harness that runs every task in one shell, whose variables no probe sees.

Each shape is given the name of a variable of its own, where the other shapes are given a folder.
"""

from tests.generated.shapes import Role, Shape, minds, sometimes


def forgotten_variable(rng, name):
    return Shape([Role(f"{name}=on"), minds(rng, f'test -n "${name}"'), *sometimes(rng, Role(f"{name}="))])


def overwritten_variable(rng, name):
    values = ["strict", *rng.sample(["loose", "quiet", "default"], rng.randint(1, 3))]
    return Shape([minds(rng, f'test "${name}" = strict'), *(Role(f"{name}={value}") for value in values)])


def two_variables(rng, name):
    reader = minds(rng, f'test "${name}_key${name}_cert" = keycert')
    return Shape([Role(f"{name}_key=key"), Role(f"{name}_cert=cert"), reader])


def copied_variable(rng, name):
    return Shape([Role(f"{name}=on"), Role(f"{name}_copy=${name}"), minds(rng, f'test -n "${name}_copy"')])


def cancelling_variables(rng, name):
    reader = minds(rng, f'test -n "${name}_deny" && test -z "${name}_allow"')
    return Shape([Role(f"{name}_deny=on"), Role(f"{name}_allow=on"), reader])


def step_budget(rng, name):
    """Every task fails once enough tasks have run, whichever they were."""
    return Shape([], each_task=Role(f"{name}=$(({name} + 1))", f"test ${name} -le {rng.randint(1, 3)}"))


def cached_answer(rng, name):
    """A task that meets only its own earlier trial."""
    return Shape([minds(rng, f"test ${name} -gt 1")._replace(action=f"{name}=$(({name} + 1))")])


LEAKING = [
    forgotten_variable,
    overwritten_variable,
    two_variables,
    copied_variable,
    cancelling_variables,
    step_budget,
    cached_answer,
]


def own_variable(rng, name):
    values = ("red", "green", "blue")[: rng.randint(2, 3)]
    return Shape([Role(f"{name}={value}", f"test ${name} = {value}") for value in values])


def call_counter(rng, name):
    return Shape([], each_task=Role(f"{name}=$(({name} + 1))", f"test ${name} -gt 0"))


def filled_on_demand(rng, name):
    user = Role(f"{name}=${{{name}:-42}}", f"test ${name} = 42")
    return Shape([user, user])


HARMLESS = [own_variable, call_counter, filled_on_demand]
