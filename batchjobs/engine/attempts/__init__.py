"""Running a claimed task, and recording how the attempt ended."""
