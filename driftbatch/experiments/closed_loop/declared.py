"""What `driftbatch list` shows of the closed loop. It loads neither the compiler nor Numba."""

from collections.abc import Sequence

from driftbatch.engine.job.experiment import Declaration, Output, Parameters
from driftbatch.experiments.closed_loop.outputs import OF_A_DETECTOR, USUAL
from driftbatch.experiments.closed_loop.parameters import LoopParameters


class Declared(Declaration):
    name = "closed_loop"
    summary = "Any learner, policy and loss in a loop with a drifting world or a real table"
    version = 2
    parameters: type[Parameters] = LoopParameters
    outputs: Sequence[Output] = (*USUAL, *OF_A_DETECTOR)


DECLARATION = Declared()
