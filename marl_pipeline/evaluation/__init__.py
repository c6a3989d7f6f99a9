"""The one evaluator, and what is worked out from its episode rows."""
