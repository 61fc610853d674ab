"""Restates a model's state so that a call touches little of it. The outputs stay, and the state's form may change."""

from aot.ir import Model
from aot.options import Options
from aot.state.attention import skip_masked_rows
from aot.state.fifos import update_fifos_in_place
from aot.state.integers import keep_in_integers
from aot.state.starting import start_from_zeros
from aot.state.variables import StateVariable, variables_of, with_variables

__all__ = ["StateVariable", "restate", "start_from_zeros", "variables_of", "with_variables"]


def restate(model: Model, options: Options) -> Model:
    """The very same model, if there is nothing to gain."""
    if model.dimensions:
        return model
    restated = update_fifos_in_place(skip_masked_rows(keep_in_integers(model)), options)
    return restated if restated.states == model.states else start_from_zeros(restated)
