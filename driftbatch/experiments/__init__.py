"""The shipped experiments, a module each, in a folder for each kind of model."""

from importlib import import_module
from typing import Any

from driftbatch.engine.job.experiment import Declaration, Experiment
from driftbatch.errors import InputError, suggestion

_MODULES = {
    "gaussian_feedback": "gaussian.feedback",
    "gaussian_reflecting": "gaussian.reflecting",
    "teacher_learner": "teacher.learner",
    "adversarial_recursion": "adversarial.recursion",
    "adversarial_flow": "adversarial.flow",
    "adversarial_game": "adversarial.game",
    "autograd_flow": "adversarial.autograd_flow",
    "closed_loop": "closed_loop.experiment",
    "excursion": "theory.excursion",
    "alternating": "theory.alternating",
    "geodesic_steps": "theory.geodesic_steps",
}
NAMES = tuple(_MODULES)
#: Of those whose own module takes long to import.
_DECLARED_APART = {"closed_loop": "closed_loop.declared"}


def find(name: str) -> Experiment:
    """The experiment with this name."""
    if name not in NAMES:
        raise InputError(f'unknown experiment "{name}". {suggestion(name, NAMES)}')
    return import_module(f"{__name__}.{_MODULES[name]}").EXPERIMENT


def describe(name: str) -> dict[str, Any]:
    """Its declaration as plain data."""
    if module := _DECLARED_APART.get(name):
        declared: Declaration = import_module(f"{__name__}.{module}").DECLARATION
        return declared.describe()
    return find(name).describe()
