"""Numbers as people read them."""

from dataclasses import dataclass
from math import floor, log10

MINUS = "−"
SMALLEST_P = 0.0001
MOST_DECIMALS = 12


def _decimals_for(size: float, digits: int) -> int:
    return min(max(digits - 1 - floor(log10(abs(size))), 0), MOST_DECIMALS) if size else 0


@dataclass(frozen=True)
class Format:
    prefix: str = ""
    suffix: str = ""
    factor: float = 1
    cents: bool = False

    def __call__(self, value: float, decimals: int | None = None, *, signed: bool = False) -> str:
        """Three significant digits, unless `decimals` is given."""
        scaled = value * self.factor
        if decimals is None:
            decimals = self._whole_cents(_decimals_for(scaled, 2 if self.cents and abs(scaled) < 1 else 3))
        digits = f"{abs(scaled):,.{decimals}f}" if abs(scaled) < 1e15 else f"{abs(scaled):.3e}"
        sign = "" if not digits.strip("0.") else MINUS if scaled < 0 else "+" * signed
        return f"{sign}{self.prefix}{digits}{self.suffix}"

    def rounded(self, value: float, *, signed: bool = False) -> str:
        """To three significant digits even where it is large, as befits a projection."""
        return self(float(f"{value:.3g}"), signed=signed)

    def _whole_cents(self, decimals: int) -> int:
        return 2 if self.cents and decimals == 1 else decimals

    def exact_decimals(self, *values: float) -> int:
        """Enough for values that someone chose, such as a cost or the ticks of an axis."""
        written = (f"{value * self.factor:.10f}".rstrip("0").partition(".")[2] for value in values)
        return self._whole_cents(max(map(len, written), default=0))

    def exact(self, value: float) -> str:
        return self(value, self.exact_decimals(value))

    def interval_decimals(self, lower: float, upper: float, line: float = 0) -> int:
        """Two digits of the half-width, and more where rounding would put a limit on the line that it is judged by."""
        least = _decimals_for((upper - lower) / 2 * self.factor or upper * self.factor, 2)
        if max(abs(lower), abs(upper)) < 100 and self.factor == 1:
            least = max(least, 2 if self.cents else 1)
        for decimals in range(least, least + 4):
            at = round(line * self.factor, decimals)
            if all(limit == line or round(limit * self.factor, decimals) != at for limit in (lower, upper)):
                break
        return self._whole_cents(decimals)


PLAIN = Format()
PERCENT = Format(suffix="%", factor=100)
POINTS = Format(suffix=" pp", factor=100)
TOP = Format(suffix="%")


def money(currency: str) -> Format:
    return Format(prefix=currency + "\u00a0" * currency[-1:].isalpha(), cents=True)


def count(value: float) -> str:
    return PLAIN(value, 0)


def share(value: float) -> str:
    """Never rounds a part up to the whole."""
    return "> 99.9%" if 0.9995 <= value < 1 else PERCENT(value, 0) if value in (0, 1) else PERCENT(value)


def chance(value: float) -> str:
    """No finer than a normal approximation warrants."""
    return "over 99%" if value > 0.99 else "under 1%" if value < 0.01 else PERCENT(value, 0)


def p_value(value: float, alpha: float = 0.05) -> str:
    if value < SMALLEST_P:
        return f"< {SMALLEST_P}"
    decimals = max(_decimals_for(value, 2), 2)
    while value != alpha == round(value, decimals) and decimals < MOST_DECIMALS:
        decimals += 1
    return f"{value:.{decimals}f}"


def rate(value: float) -> str:
    return PERCENT(value, 1)
