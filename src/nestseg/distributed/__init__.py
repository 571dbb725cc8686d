"""Starting and joining processes, and the messages between them. One process uses none of it."""
