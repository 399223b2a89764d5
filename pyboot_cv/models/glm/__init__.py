"""R's ``glm``, ``lm`` and ``glm.nb``: specification, fitting, summaries and prediction."""
