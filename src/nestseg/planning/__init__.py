"""Data, budget and machine in; one `Plan` out. `planner.make_plan` is the way in."""
