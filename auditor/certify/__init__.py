"""The checks of `audit certify`, one module each. They ask for lanes, and see no machine."""
