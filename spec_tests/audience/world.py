"""The study's users. They are synthetic, so each one's true effect is known."""

from readout.worlds.four_types import Count, Flag, Measure, Wait, four_types

# By type: loyalists, persuadables, lost causes, sleeping dogs.
FEATURES = {
    "age": Measure([44, 33, 40, 47], sd=9, low=18, high=80, decimals=0),
    "rural": Flag(0.12),
    "climber": Flag([0.004, 0.008, 0.002, 0.003]),
    "past_orders": Count([4, 0.3, 0.3, 1.8]),
    "days_since_visit": Wait([8, 20, 60, 25], high=365),
    "hiking_interest": Measure([0.4, 1.4, -0.4, 0.3], sd=0.5),
    "email_opt_out": Flag([0.05, 0.04, 0.08, 0.7]),
}


def users(units=200_000, seed=14):
    drawn = four_types(units, seed, features=FEATURES)
    return drawn.assign(user=range(1, units + 1), arm=drawn.pop("treated").map({0: "no ads", 1: "ads"}))
