"""The checks of `audit certify`. Each is a plan and a judgement, and only `running` runs anything."""
