"""The step loop, measurement, and the division of work among ranks."""
