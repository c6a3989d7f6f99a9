"""All that touches MLflow. The store is a view of the result files, and can be rebuilt from them."""
