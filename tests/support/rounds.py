from wattfed.federation.rounds import Round


def opened(federation, state):
    """Returns the next round, with all the cohorts of its plan invited."""
    round_ = Round(federation, state)
    round_.sums.invite(round_.cohorts)
    return round_
