"""The numbers in policies, arms and models: how they are declared, checked, named and gridded."""

from .declaring import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Constraint,
    Domain,
    Group,
    Parameter,
    Parametrised,
    Spec,
    as_count,
    as_floats,
    batch_shape,
    check,
    in_trace,
    is_traced,
    is_valid,
    leaf_batch,
    leaf_specs,
    ordered,
    parameter,
)
from .digits import as_given, is_concrete_float, keeping_digits, widened, with_digits
from .grids import map_cells, position_in, split_cells
from .inheritance import built_in_class, defining_class, overridden, overrides, plays_as
from .paths import by_path, replaced, specs_by_path, with_values
