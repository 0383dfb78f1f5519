"""Why a run cannot start. A module of their own, since the runner's others take long to import."""


class UsageError(ValueError):
    """What was asked for makes no sense, and nothing has run."""


class BackendUnavailable(RuntimeError):
    pass
