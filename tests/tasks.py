"""Generated tasks that are no language, each in a short and a long form."""

import calendar
import datetime
import random

import kseq2seq as ks

SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
SMALL = [*SMALL.split(), "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def in_words(number):
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if number >= size:
            many, rest = divmod(number, size)
            return f"{in_words(many)} {name}" + (f" {in_words(rest)}" if rest else "")
    tens, ones = divmod(number, 10)
    return SMALL[number] if number < 20 else TENS[tens] + (f" {SMALL[ones]}" if ones else "")


def dates(draw, is_long):
    day = datetime.date(1950, 1, 1) + datetime.timedelta(draw.randrange(29_000))
    long_forms = ["%A, %B %-d, %Y", "%-d %B %Y", "%B %-d, %Y", "%b %-d %Y", "%-d %b %Y"]
    form = draw.choice(["%m/%d/%Y", "%d.%m.%Y", *(long_forms if is_long else ["%d%b%Y"])])
    return day.strftime(form), day.isoformat()


def spoken_dates(draw, is_long):
    month, day = calendar.month_name[draw.randint(1, 12)], draw.randint(1, 28)
    year = [draw.randint(1950, 2030)] * is_long
    spoken = " ".join([month, *map(in_words, [day, *year])])
    return " ".join(map(str, [day, month[:3], *year])), spoken


def times(draw, is_long):
    hour, minute = draw.randrange(24), draw.randrange(60)
    clock, half = (hour - 1) % 12 + 1, "pm" if hour >= 12 else "am"
    short = draw.choice([f"{clock}:{minute:02}{half}", f"{clock}.{minute:02}{half.upper()}"])
    long = f"{minute} minutes past {clock} {half}"
    return long if is_long else short, f"{hour:02}:{minute:02}"


def numbers_in_words(draw, is_long):
    number = draw.randrange(1_000_000 if is_long else 1000)
    return str(number), in_words(number)


def roman_numerals(draw, is_long):
    number = draw.randrange(1, 4000 if is_long else 400)
    forms = ["", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac"]
    places = zip(f"{number:04}", ["M--", "CDM", "XLC", "IVX"], strict=True)
    parts = (forms[int(digit)].translate(str.maketrans("abc", signs)) for digit, signs in places)
    return str(number), "".join(parts)


def sums(draw, is_long):
    one, other = (draw.randrange(1000 if is_long else 100) for _ in range(2))
    return f"What is {one} plus {other}?" if is_long else f"{one}+{other}", str(one + other)


def reactions(draw, is_long):
    """An acid and an alcohol give an ester."""
    groups = ["C", "CC", "C(C)", "C(Cl)", "c1ccccc1", "C(Br)", "N", "C=C", "C1CC1"]
    acid, alcohol = ("".join(draw.choices(groups, k=6 if is_long else 2)) for _ in range(2))
    return f"{acid}C(=O)O.O{alcohol}", f"{acid}C(=O)O{alcohol}"


TASKS = [dates, spoken_dates, times, numbers_in_words, roman_numerals, sums, reactions]


def generated(task, count, is_long=True, seed=0):
    draw = random.Random(seed)
    return ks.Corpus(*zip(*(task(draw, is_long) for _ in range(count)), strict=True))
