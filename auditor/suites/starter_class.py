"""A harness for `audit`. Replace each method's body with calls to your own environment."""

ORDERS = {"first": "open", "second": "open"}


class Harness:
    def tasks(self) -> list[str]:
        """The ids of the tasks."""
        return list(ORDERS)

    def reset(self, task: str) -> None:
        """Do what your eval does before each task, and no more."""
        self.orders = dict(ORDERS)  # leave out dict() to see a finding

    def state(self) -> object:
        """Optional: any JSON value that is the same at each clean start of a task. It follows `reset`."""
        return self.orders

    def run(self, task: str, idle: bool) -> float:
        """Play the reference solution or, if `idle`, do nothing. Give the grader's reward, from 0 to 1."""
        if not idle:
            self.orders[task] = "closed"
        return float(self.orders[task] == "closed")
