"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

MODEL = ResultKind(
    "model",
    "A graphical model. Which variables it has depends on its `family`.",
    variables={
        "states": Variable("variable", "The number of states of each variable of a model of tables."),
        "degree": Variable("factor", "The number of variables in each table or parity check."),
        "scope": Variable("edge", "The variables of each table or parity check, one factor after another."),
        "potential": Variable("entry", "The tables, one after another, each with its last variable changing fastest."),
        "start": Variable("state", "The probabilities of a chain's first state."),
        "transition": Variable("state next_state", "The probabilities of a chain's next state, given its present one."),
        "pairwise": Variable(
            "state next_state", "The cost of a pixel's state beside that of its neighbour to the right or below."
        ),
        "emission": Variable("state symbol", "The probability that each state emits each symbol."),
        "probabilities": Variable("state feature", "The probability that each binary feature is 1 in each state."),
        "means": Variable("state feature", "The mean of each Gaussian feature in each state."),
        "variances": Variable("state feature", "The variance of each Gaussian feature in each state."),
        "source": Variable("edge", "The position of one node of each edge of an Ising or Gaussian model."),
        "target": Variable("edge", "The position of the edge's other node."),
        "weight": Variable("edge", "The edge's Ising coupling, or its partial correlation in a Gaussian model."),
        "field": Variable("variable", "The external field of each node of an Ising model."),
        "negative_level": Variable("variable", "The value in the data that stands for the spin -1, which is state 0."),
        "positive_level": Variable("variable", "The value in the data that stands for the spin +1, which is state 1."),
        "mean": Variable("variable", "The mean of each node of a fitted graph; in an Ising model, of its spin."),
        "spread": Variable("variable", "The standard deviation of a Gaussian node, given all the other nodes."),
        "evidence": Variable("variable", "The observed state of each variable, or -1, if `read_model` was given any."),
    },
    coordinates={"variable": "The nodes' names, if they have any. A fitted graph's node attributes come with them."},
    attributes={
        "family": "One of `tables`, `chain`, `grid`, `code`, `ising` and `gaussian`.",
        "shape": "How the variables are arranged. A chain or a grid without it takes the shape of its evidence.",
        "states": "The number of states, where all variables have the same number.",
    },
)

INFERENCE = ResultKind(
    "inference",
    "The answer for one case, or for a batch of cases along the dimension `row`. It is one of `marginal`, "
    "`assignment` and `mean`. Only a batch has the variables that begin with `row_`.",
    variables={
        "marginal": Variable(
            "[row] variable state",
            "The probability of each state, and 0 for a state that the variable lacks. In a batch it is float32.",
        ),
        "assignment": Variable("[row] variable", "The most probable joint state, and -1 past the end of a sequence."),
        "mean": Variable("[row] variable", "The conditional mean of each node of a Gaussian model."),
        "row_log_partition": Variable("row", "The log partition function of each case."),
        "row_log_score": Variable("row", "The log score of each case's assignment."),
        "row_converged": Variable("row", "Whether the messages of each case converged."),
        "row_iterations": Variable("row", "The number of sweeps that each case took."),
        "row_residual": Variable("row", "The largest change in a log message in each case's last sweep."),
        "row_gap": Variable("row", "The relative duality gap of each case's assignment."),
        "row_broken_checks": Variable("row", "The number of parity checks that each case's assignment fails."),
        "row_errors": Variable("row", "The number of variables in each case that differ from `truth`."),
    },
    coordinates={
        "variable": "The model's labels, with any attributes. A grid's pixels are numbered row by row.",
        "states": "The number of states of each variable, for a model of tables.",
        "row": "The evidence's row labels, with any attributes as `row_NAME`.",
    },
    attributes={
        "method": "The algorithm that ran: `tree`, `elimination`, `loopy`, `flooding` or `conjugate gradients`.",
        "exact": "Whether the answer is exact.",
        "log_partition": "The log of the product of the factors, summed over all states that the evidence allows. For "
        "a normalised model, this is the log likelihood of the evidence. Unless `exact`, it is the Bethe "
        "approximation. The task `map` gives it only without a matrix of evidence or costs. A batch has the sum.",
        "log_score": "The log of the product of the factors at the assignment. A batch has the sum.",
        "residual, gap, broken_checks, iterations": "How an iterative method ended, in the worst case of a batch.",
        "unconverged": "The number of cases on which an iterative method did not converge.",
        "treewidth": "The width of the elimination order, which is an upper bound on the treewidth.",
        "error_rate, case_error_rate": "With `truth`, the shares of the variables and of the cases that are wrong.",
        "observed": "The number of variables whose state was given by name, or was stored with the model.",
        "model, family, shape, states": "The model's fingerprint, its family, its shape and its number of states.",
        "task, max_iter, tol, damping, seed": "The options that were used.",
    },
    is_fit=True,
)

PSEUDO_LIKELIHOOD = ResultKind(
    "pseudo-likelihood",
    "How well a model predicts each node from the others.",
    variables={
        "log_likelihood": Variable(
            "variable", "The mean log probability, or log density, of the node's value given the rest of its row."
        ),
        "count": Variable("variable", "The number of rows in which the node is observed."),
    },
    coordinates={"variable": "The model's labels, with any attributes."},
    attributes={
        "pseudo_likelihood": "The mean log likelihood over all observed values.",
        "observed": "The number of observed values.",
        "model, family": "The model's fingerprint and its family.",
    },
)

KINDS = (MODEL, INFERENCE, PSEUDO_LIKELIHOOD)
