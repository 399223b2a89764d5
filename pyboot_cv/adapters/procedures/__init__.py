"""`Learner` and `Procedure`, which put a user's function or estimator on the model protocol."""
