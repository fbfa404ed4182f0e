"""Every tuned constant. Limits on input, and tolerances for rounding, stay beside their code.

All distances here are squared. A table by geometry is in the order full, low rank, diagonal.
Kernels compile these in, so a change here compiles them anew.
"""

# Scaling
SCALE_SAMPLE = 256  # rows that the estimates come from
SCALE_STRIDE = 7  # once the sample is full, it takes one row in so many, to span a longer time
RESCALE_EVERY = 4096
FEWEST_VALUES = 32  # that it takes to overrule a settled estimate
SCALE_TOLERANCE = 10.0
# A wild value is this many times a high quantile of its column's deviations from the median.
OUTLIER_FACTOR, OUTLIER_QUANTILE = 20, 0.98
RANGE_IN_SCALES = 6  # the most scales that a column's range may span
ABSENT_AFTER = 32  # rows without a feature, after which its weight is left as it is
DORMANT_AFTER, MOST_DORMANT = 2000, 32  # rows unseen, and the dormant columns that are kept
# Rows are embeddings if their squared length varies by less than this share of what independent
# coordinates would make it, and if at least so many coordinates have a say in it.
LENGTH_TOLERANCE, FEWEST_COORDINATES = 0.1, 8

# An index estimates anew once this share of its items has changed, from so many values or rows.
ITEM_SHARE, ITEM_VALUES = 1 / 32, 2**17

# Sparse rows
JUDGED_AFTER = 16  # rows to see before ruling that a feature which is left out is missing
CLEAR_SHARE = 0.8
CLOCK_DAMPING = 10.0
# Beyond so many columns that are zero in over a tenth of the rows, those become terms.
MOST_SPARSE_COLUMNS = 128
# A term's weight grows with how much it keeps to one class, beyond so many evenly spread uses.
CONCENTRATION_WEIGHT, CONCENTRATION_PRIOR, TARGET_BINS = 2.0, 4.0, 4
# And with the odds that pairs which share it are similar, within a range. Counts stop at the last.
VERDICT_PRIOR, VERDICT_RANGE, MOST_VERDICTS = 2.0, 4.0, 200.0
# The weight of all the terms against the columns, if there are any.
FIRST_GAIN, GAIN_RATE, GAIN_RANGE = 10.0, 0.05, 300.0
REINDEX_EVERY = 256  # samples, or a quarter of those stored if that is fewer
SPARE_TERMS = 50_000  # that have had feedback, and that no stored sample has

# The metric
EIGENVALUE_CEILING = 1e3  # relative to the prior's, while mining
EVENING = 0.3  # mined steps favour a low-rank factor's strongest direction, until no other is left
FORGET_EVERY = 4  # ticks

# Given pairs, triplets and pages
STEP_SIZE = 0.3  # about the share by which a first step may change a distance
STEP_DECAY = 500  # it falls as the root of 1 + rounds / this,
SETTLED_STEP = 50_000  # for so many rounds
SHARPNESS = 2.0  # of the softmax over log distances
SOFTENING = 0.1  # share of the candidates' mean distance that is added to each
COHESION = 0.1  # how much harder good candidates are drawn in than others are pushed away
PULL = 0.08  # toward the prior, for each step, over the number of outputs
PULL_INSTALMENT = 0.2  # it is paid once so much is owed
CHANGE_PULL = 2.3  # after a change
PAIRS_KEPT = 512  # of each verdict
BOUND_RATIO = 12.0  # between the two bounds for pairs, if only one is given
LEVEL_EVIDENCE = 8  # exact distances that must be off by a factor of 2, to rescale the metric
QUERY_PRIOR = 10  # queries that are taken to have lain among the items
APART = 0.15  # share of the items' variance by which the queries' mean lies apart from theirs
FEWEST_COMPARISONS = 100  # for `status` to report an agreement
HARM = 0.05  # the prior's lead in agreement that gets a warning
MEMORY = 1000  # of every running mean
ALARM = 16.0
LEVEL_TOLERANCE = 4.0

# Mining
MINED_RATE = 0.051
MINED_RATIO = 2.0  # how many times farther an impostor should be than the positive
DRIFT_MINED_FACTOR = 0.6  # DRIFT takes two steps for each constraint
FEW_OTHERS = 0.35  # an anchor counts for less if the other classes have a smaller share
MOST_MINED = 16  # neighbours that one mining pass looks at
SIMILAR_TARGETS = 0.25  # share of their spread within which continuous targets are similar
FIRST_BOOST = 2.0
LEAST_MINED = 0.25
MINED_PER_SIDE = 4

# DRIFT
# A mined positive is among the nearest, so the same noise is a larger share of its distance.
PLAIN_DISTURBANCE, GIVEN_DISTURBANCE, MINED_DISTURBANCE = 0.1, 0.03, 1.0
ADAPTIVE_KL_WEIGHT, PLAIN_KL_WEIGHT = 1.0, 0.01
NOISE_KL_WEIGHT = 10.0  # an error that is known is dearer to explain away
PLAIN_DRAWS = 16  # constraints in one step of the plain solver
GRADIENT_MEMORY = 0.999
LONGEST_DRAW = 100  # in typical distances; a longer constraint is weighed down

# Memory and votes
SPARE_CLASSES = 256  # classes remembered beyond those in the window
# Targets count as continuous once over so many are distinct, and either this share or this many.
DISTINCT_SHARE, MOST_DISTINCT = 0.9, 200
QUOTA_SHARE, QUOTA_AGE = 0.5, 50  # of the window, split among the classes; and in windows
MOST_BLANKS = 3  # rows in a row without any value that are stored; more are an outage
MOST_CONCEPTS, ASIDE_SHARE = 4, 0.2  # set aside, and the share of the window that they always keep
TARGET_CLIP = 10  # samples; and spreads, so a wild target is soon forgotten

# The learned votes
USUAL_NEIGHBORS, CANDIDATES = 5, 48
RECENT_SPAN, RECENT_VOTERS = 96, 4
NEIGHBOR_SOFTENING = 0.01  # share of the last candidate's distance added to each
SHARE_FLOOR = 0.03  # added to a share of a vote before taking its logarithm
FIRST_CLASS_WEIGHTS = (1.0, 0.3, 0.5, 0.0, 0.5, 1.0, 0.0, 0.3)
FIRST_FIT_WEIGHTS = (0.3, 0.0, 0.4, 0.0, 0.0, 0.0)
NEWTON_EVERY, VOTE_RIDGE = 8, 2.0
RAMPS, LINE_WEIGHT, ADDITIVE_RATE, ITERATES_AVERAGED = 8, 0.3, 2.0, 25
FIT_RIDGE, TREND_WEIGHT = 0.05, 0.1  # of the linear fit, and of age as one of its coordinates
MOST_FITTED = 32  # neighbours
CURVE_NUGGET, CURVE_REACH = 0.02, 4.0  # of the curved fit; the reach is in mean distances
FIT_SOFTENING = 0.3  # in spreads: below it, the absolute error is rounded off
SPREAD_FLOOR = 0.05
SHORT_MEMORY, RECENT_LEAD = 300, 0.6  # the share of the loss at which a span is used

# Changes of concept
SHORTEST_CHANGE = 40
SEVERE_LOSS = 0.3  # the share of its accuracy that a model must lose for a new concept to start
RECALL_MARGIN = 1.5

# Novelty
NOVELTY_NEIGHBORS, NOVELTY_SHARE, BULK_QUANTILE = 3, 0.1, 0.3
LANDMARK_PATIENCE = 8

# Chances of a match
PAIRS_LOGGED, REFIT_EVERY = 2000, 16
SHORTEST_PAIR_MEMORY, MATCHES_REMEMBERED = 200, 25
CURVE_PRIOR, CURVE_RIDGE = (0.0, -2.0), (0.0025, 0.001)  # intercept and slope
FARTHEST_PAIR = 10.0  # in units of the median distance; beyond it, all pairs look alike
# A field's comparisons run from 0 to 1. Each starts with this weight, and is held to it so firmly.
COMPARISON_PRIOR, COMPARISON_RIDGE = -0.5, 0.05
