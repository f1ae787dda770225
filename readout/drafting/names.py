"""What a name suggests of a column or an arm. Patterns match whole words, so "lifetime" is no "time"."""

import re
import unicodedata
from pathlib import PurePath
from typing import Literal

Better = Literal["higher", "lower"]

ARM = r"arms?|groups?|variant|variation|version|treat(ed|ment)?|condition|segment|bucket|cell|assign(ed|ment)"
CONTROL = r"(?i)(.*[\W_])?(control|ctrl|holdout|placebo|baseline)([\W_].*)?|no[\W_].*|none|0|false|no"
ID = r"id|uuid|key|(user|customer|visitor|member|account)(id)?|email"
TIME = r"at|ts|time|timestamp|date|datetime|day|dt|when"
# In each of these tuples, the earlier a name's pattern, the likelier it is to be the column that is sought.
OUTCOMES = (
    r"revenue|spend|spent|sales|profit|amount",
    r"conver\w+|purchas\w+|bought|order\w*|sign\w*up\w*|subscribed|retention|retained",
    r"visit(s|ed)?|click\w*|open(s|ed)|churn\w*|unsubscribed|outcome|y",
)
AMOUNT = (r"revenue|sales|gmv|spend|spent", r"amount|amt", r"total|subtotal|value|paid|price|usd|eur|gbp")
ASSIGNMENT_TIME = (r"assign\w*|expos\w*|enrol\w*|randomi\w*|bucketed|entered", r"timestamp|ts|time|seen|sent")
EVENT_TIME = (r"order\w*|purchas\w*|placed|created|event|occurred|timestamp|ts", r"paid|time|date")
NOT_AMOUNT = (
    r"discount|tax|vat|shipping|fee|tip|refund\w*|unit|lifetime|items?|quantity|qty|count|weight"
    r"|time|days|hours|minutes|seconds|ms"
)
PURCHASES = r"orders?|purchases?|transactions?|payments?|sales|bookings?|conversions?"
EARLIER = r"pre|prior|past|previous|prev|baseline|history|historical|before|last|lifetime"

_UNWANTED = (
    r"churn\w*|unsub\w*|cancel\w*|complain\w*|bounce\w*|refund\w*|chargebacks?|fraud\w*|abandon\w*|dropouts?|errors?"
    r"|crash\w*|fail\w*|defects?|timeouts?|tickets|costs?|latency|lag|wait(s|ed|ing)?|delay\w*|late|died|deaths?|mortality"
)
_SPAN = r"time|duration|days?|hours?|minutes?|mins?|seconds?|secs?|ms"
_CHORE = r"deliver\w*|ship\w*|transit|pickup|load\w*|response|resol\w*|handl\w*|process\w*|queue|checkout|lead|to"
_PASTIME = r"session|watch\w*|view\w*|visit|play\w*|listen\w*|read\w*|engage\w*|site|subscription|survival"
_NEGATION = r"no|not|non|without|free"
# Of a whole name, as its words with spaces between. A pre-order, "paid before delivery" and a change from baseline are
# outcomes, and so is "checkout country".
_COVARIATE = re.compile(
    r"(pre(?! order)|prior|prev|previous|baseline|history|historical)( .*)?|.* (pre|prior|before|baseline)"
    r"|((user|customer) )?(country|region|city|locale|language|device|platform|os|browser|age|gender|sex)"
    r"( (type|category|code|group|band|name))?"
)
_COMPARISON = r"change\w*|diff\w*|delta|gain|ratio|minus|from|since|vs|over|than|to|post|after"


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def stem_of(path: PurePath) -> str:
    """A file's name up to its first dot. Of a glob, that of its folder."""
    return next((it for it in reversed(path.parts) if "*" not in it), "").partition(".")[0]


def has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words(name))


def named_like_outcome(name: str) -> bool:
    return any(has_word(name, pattern) for pattern in OUTCOMES)


def named_like_covariate(name: str) -> bool:
    return bool(_COVARIATE.fullmatch(" ".join(words(name)))) and not has_word(name, _COMPARISON)


def named_like_control(arms: list[str]) -> list[str]:
    return [arm for arm in arms if re.fullmatch(CONTROL, arm)]


def spelled_alike(arms: list[str]) -> list[str]:
    """Those that differ from another only in case, in a full stop, or in the form of their letters."""
    folded = [unicodedata.normalize("NFKC", arm).casefold().rstrip(".") for arm in arms]
    return [arm for arm, it in zip(arms, folded, strict=True) if folded.count(it) > 1]


def likely_control(arms: list[str]) -> str | None:
    found = named_like_control(arms)
    return found[0] if len(found) == 1 else None


def likely_better(name: str) -> Better:
    if has_word(name, _NEGATION) or " on time " in f" {' '.join(words(name))} ":
        return "higher"
    if has_word(name, _UNWANTED):
        # As in "days to churn".
        return "higher" if has_word(name, _SPAN) and has_word(name, "to|until") else "lower"
    if has_word(name, _SPAN) and has_word(name, _CHORE):
        return "lower"
    return "lower" if has_word(name, "duration") and not has_word(name, _PASTIME) else "higher"
