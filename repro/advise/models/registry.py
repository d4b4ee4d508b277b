"""The models that a user can ask for by name. To add one, see `Model` in repro/model.py."""

from repro.advise.models.constant import Constant
from repro.advise.models.ernest import Ernest
from repro.advise.models.gp.estimator import Auto
from repro.aroma import Aroma
from repro.errors import InputError, choices
from repro.model import Model
from repro.quadratic import Quadratic
from repro.svr import StepwiseSVR
from repro.uv import UV

# Error messages list the models in this order, and `compare` tries them in this order.
MODELS: dict[str, type[Model]] = {
    "auto": Auto,
    "constant": Constant,
    "quadratic": Quadratic,
    "svr": StepwiseSVR,
    "uv": UV,
    "aroma": Aroma,
    "ernest": Ernest,
}
DEFAULT_MODEL = "auto"
BASELINE_MODEL = "constant"


def model_class(name: str) -> type[Model]:
    """Look up a model by its name.

    Args:
        name: the name, as the user wrote it.

    Returns:
        The model's class.

    Raises:
        InputError: if no model has that name.
    """
    if name not in MODELS:
        raise InputError(f'There is no model "{name}". {choices(name, MODELS)}')
    return MODELS[name]
