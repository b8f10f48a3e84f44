"""Running: an attempt, a lane of steps, the executor that spreads lanes, and the record."""
