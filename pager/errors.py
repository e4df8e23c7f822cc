"""Everything that pager raises."""


class PagerError(Exception):
    """The base of pager's errors."""


class InputError(PagerError):
    """An argument, a message or a file cannot be used."""


class BudgetError(PagerError):
    """What must be in every window does not fit in the budget."""


class PolicyError(PagerError):
    """A policy raised, or returned something that makes no sense."""


class StoreError(PagerError):
    """The store cannot be opened, read or written."""
