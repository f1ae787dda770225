"""What a draft may know of the data: its columns and its design, and never an outcome by arm."""

from readout.data.profile import ColumnProfile, FileProfile
from readout.data.reading.headers import normalized
from readout.drafting.names import (
    AMOUNT,
    ARM,
    EARLIER,
    ID,
    NOT_AMOUNT,
    OUTCOMES,
    TIME,
    has_word,
    likely_control,
    named_like_covariate,
)
from readout.errors import ReadoutError, nearest
from readout.plan.base import MOST_ARMS, natural_order
from readout.progress import task


class Survey(FileProfile):
    def find(self, name: str) -> str | None:
        """The column that the user means, as the file spells it."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if normalized(column) == normalized(name)]
        return alike[0] if len(alike) == 1 else None

    def named(self, name: str) -> str:
        if not (found := self.find(name)):
            remedy = nearest(name, self.columns)
            raise ReadoutError.at(self.file.name, expected=f'a column named "{name}"', found="none", remedy=remedy)
        return found

    def arms(self, column: str) -> list[str]:
        """In an order that tells nothing of their sizes."""
        profile = self.columns[column]
        if len(profile.levels) < 2:
            raise ReadoutError.at(
                f'{self.file.name}, column "{column}"',
                expected=f"2 to {MOST_ARMS} arms",
                found=f"{profile.distinct:,}",
                remedy="Name the column that holds each unit's arm with --arm.",
            )
        return sorted(profile.levels, key=natural_order)

    def named_like_arm(self) -> list[str]:
        return [name for name, it in self.columns.items() if has_word(name, ARM) and len(it.levels) >= 2]

    def could_be_arm(self) -> list[str]:
        """To suggest. The first rows settle it for most columns, which spares a wide file a scan of each."""

        def has_few_levels(it: ColumnProfile) -> bool:
            return 2 <= len(set(it.head) - {None}) <= MOST_ARMS or len(it.levels) >= 2

        return self.named_like_arm() or [name for name, it in self.columns.items() if has_few_levels(it)]

    def likely_arm(self) -> str | None:
        named = self.named_like_arm()
        # Of "segment" and "spend_segment", the arm is the one with a control, as long as neither is a mere 0 and 1.
        if len(named) > 1 and not any(self.columns[name].binary for name in named):
            named = [name for name in named if likely_control(self.columns[name].levels)]
        return named[0] if len(named) == 1 else None

    def likely_unit(self) -> str | None:
        """It need not be unique: repeated ids are for a gate to catch."""
        ids = [name for name, it in self.columns.items() if has_word(name, ID) and 2 * it.distinct > self.rows]
        return ids[0] if ids else None

    def likely_clusters(self, arm: str, unit: str | None, taken: list[str | None]) -> list[str]:
        """Columns whose values repeat, outnumber the arms, and each lie within one arm."""
        arms, found = len(self.columns[arm].levels), []
        others = [it for name, it in self.columns.items() if name not in taken and not it.continuous]
        units = self.columns[unit].distinct if unit else self.rows
        with task(f"Looking for clusters in {self.file.name}", len(others)) as progress:
            for it in others:
                if it.lies_within(self.columns[arm]) and arms < it.distinct <= min(self.rows - it.empty, units) * 3 / 4:
                    found.append(it.name)
                progress.advance()
        return found

    def likely_metrics(self, taken: list[str | None]) -> list[str]:
        """By their names, or else the last column of numbers."""
        numeric = [name for name, it in self.columns.items() if it.numeric and name not in taken]
        later = [name for name in numeric if not has_word(name, f"{EARLIER}|{ID}")]
        found = [name for pattern in OUTCOMES for name in later if has_word(name, pattern)]
        return list(dict.fromkeys(found)) or later[-1:]

    def likely_covariates(self, taken: list[str | None]) -> list[str]:
        """Only those that were evidently fixed before assignment, because the balance of an outcome is its effect."""
        named = [it for name, it in self.columns.items() if name not in taken and named_like_covariate(name)]
        return [it.name for it in named if not it.dated and (it.numeric or it.levels)]

    def times_named(self, *patterns: str) -> list[str]:
        """The columns of times, those that fit an earlier pattern first."""
        found = [name for name, it in self.columns.items() if it.dated or (it.stamped and has_word(name, TIME))]
        found = [name for name in found if not has_word(name, f"{EARLIER}|birth\\w*|dob")]
        return list(dict.fromkeys([*(name for it in patterns for name in found if has_word(name, it)), *found]))

    def measures(self, taken: list[str | None]) -> list[str]:
        """The columns of numbers that are neither ids nor times."""
        others = [it for name, it in self.columns.items() if name not in taken and not has_word(name, ID)]
        return [it.name for it in others if it.numeric and not it.dated]

    def likely_amount(self, taken: list[str | None]) -> str | None:
        plain = [name for name in self.measures(taken) if not (has_word(name, NOT_AMOUNT) or self.columns[name].binary)]
        return next((name for pattern in AMOUNT for name in plain if has_word(name, pattern)), None)
