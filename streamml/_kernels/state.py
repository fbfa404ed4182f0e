"""The arrays that kernels work on, and the codes that they share with their callers.

Scalars sit in one-element record arrays, so that a kernel can change them in place. Below, d is
the number of columns and r the size of an embedded point. All distances are squared.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]

# Geometries of the factor L.
FULL, LOW_RANK, DIAGONAL = range(3)
# Kinds of constraint. MINED is a triplet from the window; OBSERVED only informs the scaling.
SIMILAR, DISSIMILAR, EXACT, TRIPLET, MINED, OBSERVED = range(6)
# How neighbours' votes are weighted.
UNIFORM, INVERSE_DISTANCE, ADAPTIVE, MEDIAN = range(4)
# Work that a kernel hands back to Python, as bit flags.
RESCALE, TICK, REFRESH, FOLD, PROJECT, PULL, WARN, WATCH = 1, 2, 4, 8, 16, 32, 64, 128

TICK_EVERY = 128  # labelled samples between two TICKs
FOLD_EVERY = 1024  # logged rounds between two FOLDs
JOURNAL = 16  # steps that the metric remembers, for the window to catch up on
BALLOTS = 8  # ways to weigh the neighbours, which a learned vote mixes
LATEST = 1024  # samples whose slots can be looked up by stamp
UNLABELLED = 1e-100  # the weight of a stored row that has no target
BINS = 10  # of the chances that a classifier gave


def _record(ints: str = "", floats: str = "") -> np.dtype[np.void]:
    fields = [(name, "<i8") for name in ints.split()] + [(name, "<f8") for name in floats.split()]
    return np.dtype(fields, align=True)


SETTINGS = _record(
    "adaptive identity_prior",
    "triplet_rate similar_rate dissimilar_rate within_rate beyond_rate exact_rate mined_rate "
    "diagonal_rate mined_ratio near far",
)
SCALER = _record("rows kept stride next_estimate")
METRIC = _record("geometry version age", "level near far typical")
MEMORY = _record(
    "size room count head samples behind managed classes classes_stored blanks unlabelled"
)
TARGETS = _record("continuous", "mean spread")
VOTE = _record(
    "weighting neighbors spans graded span inherited",
    "score short_loss long_loss whole_loss density spread",
)
MONITOR = _record("surprised_for", "usual surprise")
MINER = _record("", "replays")
PACE = _record(
    "measured similar_seen dissimilar_seen compared has_warned last_kind weighed",
    "clock scarcity overlap error similar_log dissimilar_log volume pull "
    "last_goal last_distance last_prior "
    "agreement prior_agreement surprise lead surprised_for usual_weight",
)
UNIT = _record("count", "log_mean value")
LEDGER = _record(
    "rounds start has_triplets all_exact folded history_count history_stride",
    "loss capped_loss covered_capped_loss prior_loss moves eta r2 pulled grown volume peak_volume",
)
ROUND = _record("kind", "margin weight loss")
BUFFER = _record(
    "count head seen inert instances pending refresh_every", "variance kl_weight loss_weight unit"
)
ENTRY = _record("kind instance relative", "margin weight ratio rate unit alpha dual_sum")
ASKED = _record("version samples near found mined", "prediction density spread")
TERMS = _record("documents indexed work is_stale", "gain rate similar dissimilar")


class Scaler(NamedTuple):
    """The centre and scale of each column, and the rows that they are estimated from."""

    meta: Records  # SCALER
    centre: Floats  # (d,), also what stands in for a missing value
    inverse_scale: Floats  # (d,)
    is_constant: NDArray[np.bool_]  # (d,), columns that have shown one value only
    blank: Floats  # (d,), the value that does not count as a sighting: 0 for a category, else NaN
    last_seen: Ints  # (d,)
    recent: Floats  # (m, d), a ring


class Metric(NamedTuple):
    """The distance |L z|^2, where z is the standardised difference of two rows."""

    meta: Records  # METRIC
    factor: Floats  # (r, d), or (1, d) if diagonal
    prior: Floats  # like factor
    probes: Floats  # (JOURNAL, 2, d): step number v is held at v % JOURNAL; see metric.plan
    shifts: Floats  # (JOURNAL, 3, r)
    scaler: Scaler


class Memory(NamedTuple):
    """A ring of labelled rows, and their embeddings in blocks of LANES points."""

    meta: Records  # MEMORY
    rows: Floats  # (capacity, d)
    blocks: Floats  # (capacity / LANES, r, LANES)
    targets: Floats  # (capacity,), class codes or continuous values
    weights: Floats  # (capacity,)
    stamps: Ints  # (capacity,), arrival numbers
    latest: Ints  # (LATEST,), the slot of stamp s at s % LATEST, if that sample is still there
    class_counts: Ints  # (classes,), or empty for continuous targets


class Vote(NamedTuple):
    """How neighbours are weighted."""

    meta: Records  # VOTE
    weights: Floats  # (f,), of the scores
    first_weights: Floats  # (f,)
    gradient: Floats  # (f,), since the last Newton step
    hessian: Floats  # (f, f), its lower triangle
    table: Floats  # class_vote.py: (classes, 4), their own terms; local_fit.py: (n, 2), residuals
    bins: Floats  # (BINS, 3): the count, the chances given, and the hits


class Monitor(NamedTuple):
    """The errors of recent predictions."""

    meta: Records  # MONITOR
    errors: Floats  # (TICK_EVERY,), in [0, 1], that of stamp s at s % TICK_EVERY


class Pace(NamedTuple):
    """What recent feedback was like, which sets the size of the next step."""

    meta: Records  # PACE; see pace.py
    units: Records  # (3,) UNIT; see constraints.py
    direction: Floats  # (r,), that of a recent difference, embedded


class Ledger(NamedTuple):
    """Online ITML's sums for its regret report."""

    meta: Records  # LEDGER
    origin: Floats  # the factor before the first round that the proof covers
    history: Floats  # (n, 4): round, loss, capped loss, certificate
    rounds: Records  # (m,) ROUND, a ring kept for hindsight; empty without it
    differences: Floats  # (m, 2, d), in the user's units


class Buffer(NamedTuple):
    """DRIFT's recent constraints, and the Gaussians of their target neighbours."""

    meta: Records  # BUFFER
    entries: Records  # (n,) ENTRY
    differences: Floats  # (n, 2, d), in the user's units
    points: Floats  # (n, d), the target neighbours
    basis: Floats  # (r, d), eigenvectors of the matrix at the last refresh; (0, d) if diagonal
    spectrum: Floats  # (r,), its eigenvalues
    deviations: Floats  # (d,), of the prior Gaussian; basis and spectrum are in their units


class Terms(NamedTuple):
    """The sparse part of rows. A *document* is one row's terms; see terms.py."""

    meta: Records  # TERMS
    weights: Floats  # (words,), which distances use
    learned: Floats  # (words, 3): relevance, and the similar and dissimilar pairs that shared it
    starts: Ints  # (documents + 1,): where each document's entries begin in the next two
    words: Ints  # (entries,)
    values: Floats  # (entries,)
    stamps: Ints  # (documents,), rising
    posting_starts: Ints  # (indexed words + 1,): the same entries by word, in the next two
    posting_documents: Ints
    posting_values: Floats
    by_slot: Ints  # (capacity,), the document of each stored sample
    inverse_lengths: Floats  # (documents,), under the weights
    products: Floats  # (documents,), scratch
    spread: Floats  # (words,), scratch that is all zeros between calls


class Scratch(NamedTuple):
    """Working memory. Nothing in it affects a later result, and it is never saved."""

    meta: Records  # ASKED: what the search below was made for
    asked: Floats  # (d,)
    point: Floats  # (r,), the embedded query
    distances: Floats  # (capacity,)
    term_distances: Floats  # (capacity,), the terms' part of them; empty if there are no terms
    masked: Floats  # (2, capacity)
    nearest: Ints  # (voters,): the nearest in order, and then the nearest of each span
    shortlist: Floats  # (n,), the distances that a search ranks, and
    shortlist_slots: Ints  # (n,)
    latest: Floats  # (LONG_SPAN,), the distances of the latest samples, newest first, and
    newest_first: Ints  # (LONG_SPAN,), falling numbers, to settle their ties
    closeness: Floats  # (voters,)
    ballots: Floats  # (BALLOTS, voters)
    shares: Floats  # (voters,), their weights in the last prediction
    scores: Floats  # (classes or 1, f)
    chances: Floats  # (classes,)
    offsets: Floats  # (fitted, r), of the neighbours in a local fit
    square: Floats  # (2, n, n), and
    column: Floats  # (n,), for linear systems
    mined: Ints  # (MOST_MINED,)
    pulls: Floats  # (MOST_MINED,)
    growth: Floats  # (r,)
    differences: Floats  # (2, d), p and q of the constraint at hand
    images: Floats  # (2, r), L p and L q
    wide: Floats  # (max(d, r),)
    lanes: Floats  # (2, LANES)


class State(NamedTuple):
    """What both learners have. The update rule's `Ledger` or `Buffer` is passed beside it."""

    settings: Records  # SETTINGS
    random: NDArray[np.uint64]  # (1,)
    owed: Ints  # (1,), the flags of the work that Python has yet to do
    pace: Pace
    metric: Metric
    memory: Memory
    targets: Records  # TARGETS
    vote: Vote
    monitor: Monitor
    miner: Records  # MINER
    terms: Terms
    scratch: Scratch


class Constraint(NamedTuple):
    """Asks for d(p) - d(q) + margin <= 0, where p and q are in the scratch.

    A pair uses p if it should shrink, else q. An exact distance asks for equality.
    """

    kind: int
    margin: float
    weight: float
    rate: float  # the step size, in terms of the distance `unit`
    unit: float
    ratio: float  # q was divided by the root of this, to ask for a margin in proportion
    prior_distance: float  # of a pair, under the prior
    relative: bool  # it is judged against other distances, so its step keeps the metric's volume
    inert: bool  # nothing can be learned from it, so it is only counted


def scalars(dtype: np.dtype[np.void], **values: float) -> Records:
    """Make a one-element record array: zero, but for `values`."""
    record = np.zeros(1, dtype)
    for name, value in values.items():
        record[name] = value
    return record


def usable(array: Any, kind: Any = None) -> Any:
    """Return an array as kernels expect it, contiguous and writable; copy it only if need be."""
    return np.require(array, kind, requirements=["C", "A", "W"])
