"""From a row's neighbours to a prediction.

`voters` finds the stored samples that vote, and `weighting` weighs them in several ways.
`class_vote` and `number_vote` make scores from those, and learn a weight for each score by the
steps in `newton`.

To add a score, give it a name and a first weight in its vote's table, and fill it in where that
vote computes the others. Files hold the weights by name, so the format stays as it is.
"""
