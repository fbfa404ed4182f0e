"""Every tuned constant. Limits, tolerances and sizes that only affect speed stay beside their code.

All distances here are squared. A cost is what `benchmarks/ablate.py` measures, in points of
accuracy on 23 streams and on 17 tables unless it says otherwise. Another seed moves those by 0.05,
and the gains from feedback by 0.15. "Halved" is for all the constants of a group together. A bound
or a guard acts only on rare input, so it has no cost on those sets.
"""

MEMORY, SHORT_MEMORY = 1000, 300  # spans of running means. The first halved: -1 after a change
CLEAR_SHARE = 0.8  # "nearly all", in the rules for kinds, counts and embeddings; a definition
JUDGED_AFTER = 16  # rows before such a rule is final; a guard
FEWEST_VALUES = 32  # that it takes to overrule a settled estimate; a guard

# Scales. These four, halved: -0.05, -0.19.
SCALE_SAMPLE = 256  # rows that the estimates come from
SCALE_STRIDE = 7  # once the sample is full, it takes one row in so many, to span a longer time
SCALE_TOLERANCE = 10.0  # the factor by which a settled scale may be off
OUTLIER_FACTOR = 20  # a wild value is this many times a quantile of its column's deviations,
OUTLIER_QUANTILE = 0.98  # namely this one; a guard
RANGE_IN_SCALES = 6  # the most scales that a column's range may span. Removed: -0.08, -0.05
RESCALE_EVERY = 4096  # rows; a bound on the work, and on the time that a low rank follows the data
CLOCK_DAMPING = 10.0  # of the order of a time that only rises; a guard against a clock taking over
ABSENT_AFTER = 32  # rows without a feature, after which its weight is left as it is; a guard
DORMANT_AFTER, MOST_DORMANT = 2000, 32  # rows unseen, and dormant columns kept; bounds on memory
# Rows are embeddings if their squared length varies by less than this share of what independent
# coordinates would make it, and if at least so many coordinates have a say in it. A definition.
LENGTH_TOLERANCE, FEWEST_COORDINATES = 0.1, 8
# An index estimates anew once this share of its items has changed, from so many values. Bounds.
ITEM_SHARE, ITEM_VALUES = 1 / 32, 2**17
LANDMARK_PATIENCE = 8  # times the rows wanted, after which landmarks settle; a bound on memory

# Terms. Costs are in points of F1 on SMS spam.
MOST_SPARSE_COLUMNS = 128  # beyond so many, sparse columns become terms; a bound on time
CONCENTRATION_WEIGHT = 2.0  # of how much a term keeps to one class. Removed: -1.1
CONCENTRATION_PRIOR = 4.0  # evenly spread uses that each starts with. Halved: +0.3, on this one set
TARGET_BINS = 4  # that continuous targets fall into for that; no set of texts has those
# The odds that pairs which share a term are similar: their prior, range, and the most that are
# counted. No set of texts has pairs, so these are not ablated.
VERDICT_PRIOR, VERDICT_RANGE, MOST_VERDICTS = 2.0, 4.0, 200.0
# The weight of all the terms against the columns. No set has both, so these are not ablated.
FIRST_GAIN, GAIN_RATE, GAIN_RANGE = 10.0, 0.05, 300.0
REINDEX_EVERY = 256  # samples, or a quarter of those stored if that is fewer; a bound on the work
SPARE_TERMS = 50_000  # that have had feedback, and that no stored sample has; a bound on memory

# The metric. Guards against a collapse on long streams, and a bound on the work.
EIGENVALUE_CEILING = 1e3  # relative to the prior's, while mining
EVENING = 0.3  # mined steps favour a low-rank factor's strongest direction, until no other is left
FORGET_EVERY = 4  # ticks

# Given pairs, triplets and pages. Costs are in points of 3-NN accuracy on 20 sets.
STEP_SIZE = 0.3  # about the share by which a first step may change a distance. At 0.2: within noise
STEP_DECAY = 500  # it falls as the root of 1 + rounds / this. Halved: -0.5 of precision from clicks
SETTLED_STEP = 50_000  # rounds, after which it stays; a guard, so that drift is still followed
SHARPNESS = 2.0  # of the softmax over log distances. At 2.5: -0.5 of precision at 10 from clicks
SOFTENING = 0.1  # share of a usual distance added to each. At 0.03: -9 of recall on made-up clicks
COHESION = 0.1  # how much harder good candidates are drawn in. At 0.15: within noise
PULL = 0.08  # toward the prior, for each step. At 0.12: -8 of recall on made-up clicks
PULL_INSTALMENT = 0.2  # it is paid once so much is owed; a bound on the work
PAIRS_KEPT = 512  # of each verdict. At 128: up to -0.2
BOUND_RATIO = 12.0  # between the two bounds for pairs, if only one is given; a documented default
# So many exact distances must be off by this factor, to rescale the metric. Guards against units.
LEVEL_EVIDENCE, LEVEL_TOLERANCE = 8, 4.0
QUERY_PRIOR = 10  # queries that are taken to have lain among the items; a guard for the first few
# These only decide what is reported: the share of the items' variance by which the queries' mean
# lies apart, the comparisons that an agreement needs, and the prior's lead that gets a warning.
APART, FEWEST_COMPARISONS, HARM = 0.15, 100, 0.05

# Changes of concept and of preference. Without the test, the 1,000 rows after a change score -41.
ALARM = 16.0  # of the CUSUM test. At 10: +1.3 after a change, and -0.3 with late labels
SEVERE_LOSS = 0.3  # the share of its accuracy that a model must lose; a definition
SHORTEST_CHANGE = 40  # rounds; a guard against bursts
CHANGE_PULL = 2.3  # toward the prior, 90% of the way. Halved: -0.8 after a change
RECALL_MARGIN = 1.5  # over the root of the samples tried; a guard against recalling by chance
MOST_CONCEPTS, ASIDE_SHARE = 4, 0.2  # set aside, and their share of the window; bounds on memory

# Mining
MINED_RATE = 0.051  # doubled: +0.10, -0.06, and -3 after a change
MINED_RATIO = 2.0  # how many times farther an impostor should be. Removed: -0.15, -0.18
MINED_PER_SIDE = 4  # neighbours of the anchor's class, and of others. Halved: -0.13, -0.10
MOST_MINED = 16  # neighbours, for continuous targets. Halved: up to 6% more error
FIRST_BOOST = 2.0  # of a young metric's steps. Removed: -0.08, -0.12
FEW_OTHERS = 0.35  # an anchor counts less if others have a smaller share. Removed: -0.3 of rare AUC
LEAST_MINED = 0.25  # share of the samples. Removed: +0.10, +0.05, for a pass over the window each
DRIFT_MINED_FACTOR = 0.6  # DRIFT takes two steps for each constraint. At 1: -0.03, -0.24
SIMILAR_TARGETS = 0.25  # share of their spread, for random pairs; a documented default

# DRIFT. A mined positive is among the nearest, so the same noise is a larger share of its distance.
# Without the disturbance, noisy queries score -3.7. Without narrowing the Gaussians: within noise.
PLAIN_DISTURBANCE, GIVEN_DISTURBANCE, MINED_DISTURBANCE = 0.1, 0.03, 1.0
ADAPTIVE_KL_WEIGHT, PLAIN_KL_WEIGHT = 1.0, 0.01
NOISE_KL_WEIGHT = 10.0  # an error that is known is dearer to explain away
# The plain solver's draws in a step, the memory of its step size, and the longest constraint in
# typical distances. Its results are released, so they stay.
PLAIN_DRAWS, GRADIENT_MEMORY, LONGEST_DRAW = 16, 0.999, 100

# The window
SPARE_CLASSES = 256  # classes remembered beyond those in the window; a bound on memory
DISTINCT_SHARE, MOST_DISTINCT = 0.9, 200  # of targets that count as continuous; a definition
QUOTA_SHARE, QUOTA_AGE = 0.5, 50  # of the window, for rare classes; and in windows. Documented
MOST_BLANKS = 3  # rows in a row without any value that are stored; a guard against an outage

# The learned votes
USUAL_NEIGHBORS = 5  # River's default
CANDIDATES = 48  # halved: the same accuracy, and 0.002 more log loss
RECENT_SPAN, RECENT_VOTERS = 96, 4  # halved: within noise. They serve fast drift
RECENT_LEAD = 0.6  # the share of the loss at which mining keeps to that span; a guard
# These four, halved: within noise. They keep logarithms and Newton steps finite.
NEIGHBOR_SOFTENING = 0.01  # share of the neighbours' distance added to each
SHARE_FLOOR = 0.03  # added to a share of a vote before taking its logarithm
NEWTON_EVERY, VOTE_RIDGE = 8, 2.0
NEGLIGIBLE = 0.005  # an error in a probability that takes no step; a bound on the work
# Where the votes start. They are learned from there.
FIRST_CLASS_WEIGHTS = (1.0, 0.3, 0.5, 0.0, 0.5, 1.0, 0.0, 0.3)
FIRST_FIT_WEIGHTS = (0.3, 0.4, 0.0, 0.0, 0.0)
# The additive model. Removed: about -0.5, -0.5. Without averaging: 0, -0.11. Without its replay of
# a stored row: 0, -0.19. Half the ramps, or half the rate: within noise.
RAMPS, LINE_WEIGHT, ADDITIVE_RATE, ITERATES_AVERAGED = 8, 0.3, 2.0, 25

# Regression. Costs are in the absolute error, on 17 sets.
MOST_FITTED = 32  # neighbours. Halved: up to 1.5% more
FIT_RIDGE = 0.05  # of the linear fit. Halved: the same
CURVE_NUGGET, CURVE_REACH = 0.02, 4.0  # of the curved fit. Halved: from 1% less to 0.3% more
# In spreads: where the absolute error is rounded off, and a target is wild. Halved: the same.
FIT_SOFTENING, TARGET_CLIP = 0.3, 10
SPREAD_FLOOR = 0.05  # a guard, so that no interval is empty

# Novelty
NOVELTY_SHARE = 0.1  # of the stored rows, whose distances count. Halved: the same ROC AUC
NOVELTY_NEIGHBORS, BULK_QUANTILE = 3, 0.3  # in its place, with labels or `n_neighbors`; released
TAIL = 0.2  # the share of the distances that the tail of the scores is fitted to; it moves no rank

# The probability of a match
LONGEST_CODE = 8  # characters; a shorter code that two texts share is weaker evidence
PAIRS_LOGGED, REFIT_EVERY = 2000, 16  # bounds on memory and on the work
SHORTEST_PAIR_MEMORY, MATCHES_REMEMBERED = 200, 25  # guards, so that rare matches stay calibrated
CURVE_PRIOR, CURVE_RIDGE = (0.0, -2.0), (0.0025, 0.001)  # intercept and slope; for the first pairs
FARTHEST_PAIR = 10.0  # in median distances; a guard, beyond which all pairs look alike
# A field's comparisons run from 0 to 1. Each starts with this weight, and is held to it so firmly.
# Either halved: within 0.3 points of F1 on four sets.
COMPARISON_PRIOR, COMPARISON_RIDGE = -0.5, 0.05
