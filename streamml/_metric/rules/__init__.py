"""The update rules, one to a file, and the four solvers that are made of them.

convex       the default step for triplets, pages and pairs: mirror descent under LogDet
goal         ITML's step on a pair that has a goal (Davis et al., 2007; Jain et al., 2008)
hinge        ITML's step on a triplet with a margin
mining       making triplets of labelled samples
itml         the two solvers of `OnlineITML`: those steps, entered in a ledger of regret
gaussians    DRIFT's Gaussians and its α-step (Ye et al., 2017)
buffer       the constraints that the α-step spans
drift        the adaptive solver of `OnlineDRIFT`: those steps, on sampled targets
plain_drift  the paper's stochastic solver
"""
