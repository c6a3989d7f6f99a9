"""Learning algorithms. They know no task, file or tracker."""
