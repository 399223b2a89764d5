"""Fold fits as Taylor expansions about the full fit's IRLS iterates, with error bounds.

Start reading at `solver`. vignettes/leave-one-out.md derives the bounds, in the symbols that the comments here use:

    delta   a fold's iterate minus the full fit's
    u       the difference that delta makes to a row's linear predictor
    v       a fold's step minus the full fit's, by which delta grows
    H       the full fit's Fisher information, in whose norm errors are measured
    G       the derivative of the full fit's next iterate with respect to its current one
"""
