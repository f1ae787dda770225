"""What a draft may know of the data: its columns and its design, and never an outcome by arm."""

import re

from readout.data.profile import FileProfile
from readout.data.reading.headers import normalized
from readout.errors import ReadoutError, nearest
from readout.plan.base import MOST_ARMS, natural_order
from readout.progress import task

ARM = r"arms?|groups?|variant|variation|version|treat(ed|ment)?|condition|segment|bucket|cell|assign(ed|ment)"
CONTROL = r"(?i)(.*[\W_])?(control|ctrl|holdout|placebo|baseline)([\W_].*)?|no[\W_].*|none|0|false|no"
ID = r"id|uuid|key|(user|customer|visitor|member|account)(id)?|email"
# The earlier a name's pattern, the likelier it is to be what the decision rests on.
OUTCOMES = (
    r"revenue|spend|spent|sales|profit|amount",
    r"conver\w+|purchas\w+|bought|order\w*|sign\w*up\w*|subscribed|retention|retained",
    r"visit(s|ed)?|click\w*|open(s|ed)|churn\w*|unsubscribed|outcome|y",
)
EARLIER = r"pre|prior|past|previous|prev|baseline|history|historical|before|last|lifetime"


def _has_word(name: str, pattern: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return any(re.fullmatch(pattern, word.lower()) for word in words)


class Survey(FileProfile):
    def named(self, name: str) -> str:
        """The column that the user means, as the file spells it."""
        alike = [column for column in self.columns if normalized(column) == normalized(name)]
        if name not in self.columns and len(alike) != 1:
            remedy = nearest(name, self.columns)
            raise ReadoutError.at(self.file.name, expected=f'a column named "{name}"', found="none", remedy=remedy)
        return name if name in self.columns else alike[0]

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

    def could_be_arm(self) -> list[str]:
        few = [name for name, it in self.columns.items() if len(it.levels) >= 2]
        return [name for name in few if _has_word(name, ARM)] or few

    def likely_arm(self) -> str | None:
        named = [name for name in self.could_be_arm() if _has_word(name, ARM)]
        # Of "segment" and "spend_segment", the arm is the one with a control, as long as neither is a mere 0 and 1.
        if len(named) > 1 and not any(self.columns[name].binary for name in named):
            named = [name for name in named if likely_control(self.columns[name].levels)]
        return named[0] if len(named) == 1 else None

    def likely_unit(self) -> str | None:
        """It need not be unique: repeated ids are for a gate to catch."""
        ids = [name for name, it in self.columns.items() if _has_word(name, ID) and 2 * it.distinct > self.rows]
        return ids[0] if ids else None

    def likely_clusters(self, arm: str, taken: list[str | None]) -> list[str]:
        """Columns whose values repeat, outnumber the arms, and each lie within one arm."""
        arms, found = len(self.columns[arm].levels), []
        others = [it for name, it in self.columns.items() if name not in taken and not it.continuous]
        with task(f"Looking for clusters in {self.file.name}", len(others)) as progress:
            for it in others:
                if it.lies_within(self.columns[arm]) and arms < it.distinct <= (self.rows - it.empty) * 3 / 4:
                    found.append(it.name)
                progress.advance()
        return found

    def likely_metrics(self, taken: list[str | None]) -> list[str]:
        """By their names, or else the last column of numbers."""
        numeric = [name for name, it in self.columns.items() if it.numeric and name not in taken]
        later = [name for name in numeric if not _has_word(name, f"{EARLIER}|{ID}")]
        found = [name for pattern in OUTCOMES for name in later if _has_word(name, pattern)]
        return list(dict.fromkeys(found)) or later[-1:]


def named_like_outcome(name: str) -> bool:
    return any(_has_word(name, pattern) for pattern in OUTCOMES)


def named_like_control(arms: list[str]) -> list[str]:
    return [arm for arm in arms if re.fullmatch(CONTROL, arm)]


def likely_control(arms: list[str]) -> str | None:
    found = named_like_control(arms)
    return found[0] if len(found) == 1 else None
