"""What a task is: its registration, its parameters, its place in a graph, and the context that it is given."""
