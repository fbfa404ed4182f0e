"""Every tuned constant. Limits on input, and tolerances for rounding, stay beside their code.

All distances here are squared. A table by geometry is in the order full, low rank, diagonal.
Kernels compile these in, so a change here compiles them anew.
"""

# Scaling
SCALE_SAMPLE = 256  # rows that the estimates come from
SCALE_STRIDE = 7  # once the sample is full, it takes one row in so many, to span a longer time
SETTLED_AFTER = 1000  # rows after which a column's scale is settled
RESCALE_EVERY = 2048
CONSTRAINT_PATIENCE = 8  # times as many rows for pairs and triplets, whose rounds cost far less
FEWEST_VALUES = 32  # that it takes to overrule a settled estimate
# A new scale is adopted only when it is off by these factors, since each adoption changes the
# metric and restarts the regret ledger. A centre must be off by these shares of the scale.
YOUNG_SCALE_TOLERANCE, SETTLED_SCALE_TOLERANCE = 1.25, 10.0
YOUNG_CENTRE_TOLERANCE, SETTLED_CENTRE_TOLERANCE = 0.1, 0.5
# A wild value is this many times a high quantile of its column's deviations from the median.
OUTLIER_FACTOR, OUTLIER_QUANTILE = 20, 0.98
RANGE_IN_SCALES = 6  # the most scales that a column's range may span
ABSENT_AFTER = 32  # rows without a feature, after which its weight is left as it is
DORMANT_AFTER, MOST_DORMANT = 2000, 32  # rows unseen, and the dormant columns that are kept

# The metric
DIFFERENCES_MEASURED, DIFFERENCES_KEPT = 256, 65  # between sampled rows, for typical distances
SPREAD_TOLERANCE = 1.15
EIGENVALUE_CEILING = 1e3  # relative to the prior's, while mining
EVENING = 0.3  # mined steps favour a low-rank factor's strongest direction, until no other is left
FORGET_EVERY_YOUNG, FORGET_EVERY = 4, 8  # ticks
FORGOTTEN_AFTER_CHANGE = 0.9

# Given pairs and triplets. A rate is roughly the share by which one step may change a distance.
ITML_RATES = {"similar_rate": 0.35, "dissimilar_rate": 1, "exact_rate": 0.3, "triplet_rate": 0.12}
DRIFT_RATES = {"similar_rate": 0.4, "dissimilar_rate": 0.2, "exact_rate": 0.1, "triplet_rate": 0.1}
GIVEN_FACTOR = (1.0, 3.0, 1.0)  # a low-rank metric has fewer ways to change a distance
UNIT_MEMORY = 500
TRIPLET_MARGIN, LARGEST_RATIO = 0.6, 2.5
# The adaptive solver's own bounds: a share of the low percentile, and a multiple of that. Bounds
# much farther apart are violated by nearly every pair, and then the hard pairs no longer stand out.
TIGHTENING, BOUND_RATIO = 0.25, 12.0
DISTANCE_CAP = 2  # in units of the goal: a step on a longer pair is damped
# Exact distances rescale the metric once so many of them have been off by this factor.
LEVEL_EVIDENCE, LEVEL_TOLERANCE = 8, 4.0

# Mining
MINED_RATE = (0.085, 0.4, 0.04)
MINED_RATIO = (4.0, 2.0, 4.0)  # how many times farther an impostor should be than the positive
DRIFT_MINED_FACTOR = 0.6  # DRIFT takes two steps for each constraint
# At low rank the rate follows the root of the width, in this unit and within these limits.
LOW_RANK_WIDTH, LOW_RANK_LEAST, LOW_RANK_MOST = 64, 0.5, 2.5
MINED_PER_SIDE = 4  # neighbours of the anchor's class, and of the others
MOST_MINED = 16  # neighbours that one mining pass looks at
SOFTENING = 0.02  # share of the mean distance added to each, so that no one neighbour is all
NEGLIGIBLE_GROWTH, LARGEST_GROWTH = 1e-3, 0.3  # of the logarithm of a feature's weight
SIMILAR_TARGETS = 0.25  # share of their spread within which continuous targets are similar
# A young metric takes steps up to twice as large, and mines up to REPLAYS more anchors a sample
# from the window, which is still cheap to scan then.
YOUTH = 1000  # samples, from the start or from a change of concept
BOOST_HALF_LIFE, REPLAYS = 300, 2.0

# DRIFT's plain solver
PLAIN_DRAWS = 16  # constraints in one step
GRADIENT_MEMORY = 0.999
LONGEST_DRAW = 100  # in typical distances; a longer constraint is weighed down

# Memory and votes
FIRST_CAPACITY = 1024
MOST_BEHIND = 4  # steps; it limits the work that one prediction can inherit
SPARE_CLASSES = 256  # classes remembered beyond those in the window
# Targets count as continuous once over so many are distinct, and either this share or this many.
FEWEST_DISTINCT, DISTINCT_SHARE, MOST_DISTINCT = 32, 0.9, 200
VOTE_MEMORY = 0.998
TARGET_MEMORY, TARGET_CLIP = 500, 10  # samples; and spreads, so a wild target is soon forgotten

# Changes of concept
LONGEST_ERROR_LOG, ERRORS_REPLAYED = 4096, 1024
FEWEST_ERRORS = 16  # on each side of a change
SEVERE_LOSS = 0.3  # the share of its accuracy that a model must lose for the window to be cut
ALARM_TICKS = 3  # for which an alarm stands, since it may come before the loss shows in full

# Chances of a match
PAIRS_LOGGED, REFIT_EVERY, REFIT_ALWAYS_UNTIL = 4000, 16, 100
SHORTEST_PAIR_MEMORY, MATCHES_REMEMBERED = 200, 25
CURVE_PRIOR, CURVE_RIDGE = (0.0, -2.0), (0.0025, 0.001)  # intercept and slope
FARTHEST_PAIR = 10.0  # in units of the median distance; beyond it, all pairs look alike
NEAREST_PAIR = 0.1  # added in the same units, so that a distance of zero has a logarithm
