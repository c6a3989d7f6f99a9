"""What runs inside an MLflow model. Nothing here imports MLflow."""
