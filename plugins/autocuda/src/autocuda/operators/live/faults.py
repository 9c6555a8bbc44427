"""The ways in which a solution fails, other than by raising an error of its own."""


class WrongResult(Exception):
    pass


class BrokenRule(Exception):
    pass


class BadTask(Exception):
    """The reference or its inputs fail, which is no fault of a solution's."""
